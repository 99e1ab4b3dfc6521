"""Turns queries into a model's inputs."""

from typing import Any

import numpy as np
import torch
from torch import from_numpy

from pyg_tnsf.history.index import NeighborEvents
from pyg_tnsf.history.log import Log
from pyg_tnsf.history.queries import Queries, UntypedQueries, distinct_nodes, number_nodes
from pyg_tnsf.loader.inputs import NO_ASKED_TYPE, Inputs, Needs, Neighbors, Nodes
from pyg_tnsf.utils.arrays import with_room

# Scoring works in pieces of about this many floats, which bounds memory and suits a CPU's cache.
_CHUNK_FLOATS = 1 << 21
_LAYER_WIDTH = 100


def chunk_size(needs: Needs, msg_dim: int) -> int:
    """How many pairs to score at a time."""
    per_neighbor = _LAYER_WIDTH + msg_dim * needs.edge_features
    floats = _LAYER_WIDTH + (needs.statistics.width if needs.statistics else 0)
    # Rows of further hops are shared by many queries, so one hop stands for them all.
    return max(_CHUNK_FLOATS // (floats + needs.neighbors * per_neighbor // 2), 256)


class Lookup:
    """Answers one reader's queries. Asking in time order is cheapest; any order is right."""

    def __init__(self, log: Log, needs: Needs) -> None:
        self.log, self.needs = log, needs
        self.tracker = needs.statistics.build(log) if needs.statistics else None
        self._slots = np.zeros(0, np.int64)
        if needs.neighbors:
            log.index_pending()

    def seek(self, visible: int) -> None:
        """Brings the statistics to this many events. At 0 they take no memory."""
        if self.tracker:
            self.tracker.advance(visible)

    def __call__(
        self, queries: Queries, fresh_keys: np.ndarray | None = None, to_embed: bool = False
    ) -> Inputs:
        edge_type = None if queries.edge_type is None else np.ascontiguousarray(queries.edge_type)
        untyped = UntypedQueries(*map(np.ascontiguousarray, queries[:4]))
        num_nodes = max(self.log.num_nodes, queries.src.max() + 1, queries.dst.max() + 1)
        self._slots = with_room(self._slots, num_nodes)
        asked = distinct_nodes(untyped, self._slots)
        t = queries.t[asked.row]
        if self.tracker:
            answer = self.tracker.for_embeddings if to_embed else self.tracker
            given: Any = untyped
            if self.tracker.reads_types:
                if edge_type is None and self.log.typed and not to_embed:
                    raise ValueError(NO_ASKED_TYPE)
                zeros = np.zeros_like(untyped.visible)
                given = Queries(*untyped, zeros if edge_type is None else edge_type)
            statistics, pairs = map(from_numpy, answer(given, asked))
        else:
            statistics, pairs = torch.empty(len(t), 0), torch.empty(*queries.dst.shape, 0)

        found = None
        if self.needs.neighbors:
            size, hops, uniform = self.needs.neighbors, self.needs.hops, self.needs.uniform
            visible = queries.visible[asked.row]
            found = self.log.neighborhood(asked.node, t, size, hops, uniform, visible)
        n_id = np.empty(len(t) + (found.neighbor.size if found else 0), np.int64)
        index, count = self._number(asked.node, n_id, 0)
        num_asked, neighbors = count, None
        if found:
            neighbors, count = self._neighbors(found, n_id, count)
        n_id = n_id[:count]
        nodes = Nodes(
            from_numpy(n_id),
            num_asked,
            from_numpy(self.log.keys(n_id, fresh_keys)),
            from_numpy(self.log.node_features(n_id)),
            from_numpy(index),
            from_numpy(t),
            statistics,
            neighbors,
        )
        src, dst = from_numpy(asked.src_index), from_numpy(asked.dst_index)
        types = None if edge_type is None else from_numpy(edge_type)
        return Inputs(nodes, src, dst, pairs, int(queries.visible[0]), types)

    def _number(self, ids: np.ndarray, n_id: np.ndarray, count: int) -> tuple[np.ndarray, int]:
        index = np.empty(ids.shape, np.int64)
        return index, number_nodes(ids.ravel(), self._slots, n_id, 0, count, index.ravel())

    def _neighbors(
        self, found: NeighborEvents, n_id: np.ndarray, count: int
    ) -> tuple[Neighbors, int]:
        mask = found.e_id >= 0
        center, num_centers = self._number(found.node, n_id, count)
        node, count = self._number(np.where(mask, found.neighbor, n_id[0]), n_id, num_centers)
        gap = ((found.t[:, None] - self.log.times(found.e_id)) * mask).astype(np.float32)
        msg = np.empty((*mask.shape, 0), np.float32)
        if self.needs.edge_features:
            msg = self.log.edge_features(found.e_id)
        edge_type = None
        if self.log.typed:
            edge_type = np.zeros_like(found.e_id)
            edge_type[mask] = self.log.edge_type[found.e_id[mask]]
        neighbors = Neighbors(
            center=from_numpy(center),
            node=from_numpy(node),
            child=from_numpy(found.child.clip(0)),
            gap=from_numpy(gap),
            msg=from_numpy(msg),
            mask=from_numpy(mask),
            ends=found.ends,
            num_centers=num_centers,
            edge_type=None if edge_type is None else from_numpy(edge_type),
        )
        return neighbors, count
