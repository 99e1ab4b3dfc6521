"""The one place where queries become scores, a bounded piece at a time."""

from collections.abc import Iterator

import numpy as np
import torch

from pyg_tnsf.engine.lookup import Lookup, chunk_size
from pyg_tnsf.engine.stream import Stream
from pyg_tnsf.history.queries import Queries
from pyg_tnsf.history.tracker import Tracker, TrackerSpec
from pyg_tnsf.loader.inputs import Inputs, Needs

_MOST_SHARES = 8


class Scorer:
    """Scores queries with one or more models on one log. Models with equal needs share a lookup.

    Asking in time order is cheapest, and any order is right. On an undirected log a pair's score
    is the mean of its two directions'.

    Attributes:
        max_pairs: How many pairs a piece should hold at most.
        step_size: The size of the memory steps that no piece may span, if a model has memory.
    """

    def __init__(self, *streams: Stream) -> None:
        self.streams, self.log = streams, streams[0].log
        self.lookups = {needs: Lookup(self.log, needs) for needs in {s.needs for s in streams}}
        self.step_size = next((s.step_size for s in streams if s.model.has_memory), None)
        pairs = min(chunk_size(needs, self.log.profile.msg_dim) for needs in self.lookups)
        self.max_pairs = pairs // (1 + self.log.undirected)
        self._trackers = [lookup.tracker for lookup in self.lookups.values() if lookup.tracker]
        self._followers: list[Stream | Tracker] = [*streams, *self._trackers]
        self._beside: Lookup | None = None
        for stream in streams:
            stream.model.eval()

    @property
    def earliest(self) -> int:
        """A query that sees fewer events than this starts a model's history again."""
        return max(part.earliest for part in self._followers)

    def seek(self, visible: int) -> None:
        """Takes in this many events now, which the next query would have to do."""
        for stream in self.streams:
            stream.seek(visible)
        for tracker in self._trackers:
            tracker.advance(visible)

    def rewind(self, position: int) -> None:
        """Forgets the events from `position` on, because they have changed."""
        for part in self._followers:
            part.rewind(position)

    @torch.no_grad()
    def score_piece(
        self, queries: Queries, fresh_keys: np.ndarray | None = None
    ) -> list[np.ndarray]:
        """Each model's scores `[Q, C]`, for a few `max_pairs` at most, within one memory step."""
        asked = queries.both_ways() if self.log.undirected else queries
        inputs = {needs: lookup(asked, fresh_keys) for needs, lookup in self.lookups.items()}
        scores = [stream.score(inputs[stream.needs]).numpy(force=True) for stream in self.streams]
        if self.log.undirected:
            return [np.add(*np.hsplit(both, 2)) / 2 for both in scores]
        return scores

    def score(self, queries: Queries, fresh_keys: np.ndarray | None = None) -> np.ndarray:
        """The first model's scores `[Q, C]`, for any number of rows with one source each."""
        scores, width = np.empty(queries.dst.shape), queries.dst.shape[1]
        # Statistics are read on one set of threads and scored on another. Each change of hands
        # has a cost, so there a piece has a share for each thread.
        threads = 1 if self.streams[0].needs.neighbors else torch.get_num_threads()
        most = self.max_pairs * min(threads, _MOST_SHARES)
        for rows in row_ranges(queries.visible, most // width, self.step_size):
            piece = queries.rows(rows)
            for first in range(0, width, most):
                columns = slice(first, first + most)
                asked = piece._replace(dst=piece.dst[:, columns])
                scores[rows, columns] = self.score_piece(asked, fresh_keys)[0]
        return scores

    def inputs(self, queries: Queries, fresh_keys: np.ndarray | None = None) -> Inputs:
        """What the first model reads for one piece. On an undirected log, each pair both ways."""
        asked = queries.both_ways() if self.log.undirected else queries
        return self.lookups[self.streams[0].needs](asked, fresh_keys)

    @torch.no_grad()
    def score_inputs(self, inputs: Inputs) -> np.ndarray:
        """The first model's scores of inputs that the caller may have edited."""
        return self.streams[0].score(inputs).numpy(force=True)

    def statistics(self, spec: TrackerSpec, queries: Queries) -> np.ndarray:
        """Pair statistics that no model reads. The latest kind asked for goes on following."""
        if not self._beside or self._beside.needs.statistics != spec:
            self._beside = Lookup(self.log, Needs(statistics=spec))
            self._trackers = [
                x.tracker for x in (*self.lookups.values(), self._beside) if x.tracker
            ]
            self._followers = [*self.streams, *self._trackers]
        return self._beside(queries).pairs.numpy()

    def embeddings(
        self, queries: Queries, fresh_keys: np.ndarray | None = None
    ) -> Iterator[np.ndarray]:
        """The first model's embeddings of the rows' sources, a piece at a time."""
        stream = self.streams[0]
        for rows in row_ranges(queries.visible, self.max_pairs, self.step_size):
            inputs = self.lookups[stream.needs](queries.rows(rows), fresh_keys, to_embed=True)
            with torch.no_grad():
                embedded = stream.embed(inputs)
            yield embedded.float().numpy(force=True)


def row_ranges(visible: np.ndarray, max_rows: int, step_size: int | None) -> Iterator[slice]:
    """Cuts rows in order of `visible` into pieces, none across a memory step."""
    start = 0
    while start < len(visible):
        end = min(start + max(max_rows, 1), len(visible))
        if step_size:
            end = min(end, int(visible.searchsorted((visible[start] // step_size + 1) * step_size)))
        yield slice(start, end)
        start = end
