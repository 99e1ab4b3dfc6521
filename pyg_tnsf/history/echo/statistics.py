"""Echo's statistics: exact, causal, and the same in training, evaluation and serving."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pyg_tnsf.history.echo import kernels, peers
from pyg_tnsf.history.echo.likeness import LIKENESS_READINGS, read_likeness, renumber
from pyg_tnsf.history.echo.partners import MARK_WIDTH, NUM_PARTNERS
from pyg_tnsf.history.echo.records import NUM_SCALES
from pyg_tnsf.history.echo.scaling import Scaling
from pyg_tnsf.history.echo.typed import TYPED_READINGS, TypedRecords
from pyg_tnsf.history.log import Log
from pyg_tnsf.history.pair_table import PairTable, add_pairs
from pyg_tnsf.history.profile import Profile
from pyg_tnsf.history.queries import Queries, QueryNodes, UntypedQueries
from pyg_tnsf.history.tracker import Tracker
from pyg_tnsf.utils.arrays import with_room
from pyg_tnsf.utils.threads import Scratch, run_together, shares

_PEER_SCALE = 0.005  # of the training events
_MOSTLY_NEW = 0.25  # With more repeats than this, related anchors add nothing.
# With more than this, the graph hardly changes. Peers and tastes then only tell who a node is.
_SETTLED = 0.95
_LEARNED_BY_HEART = {
    *(f"{end}_{name}" for end in ("out", "in") for name in kernels.TASTE_READINGS),
    *kernels.PAIR_TASTE_READINGS,
}
_ROWS_PER_THREAD, _PAIRS_PER_THREAD = 32, 1024
_NOBODY = np.empty((0, 1 + NUM_PARTNERS), np.int32)


@dataclass(frozen=True)
class EchoStatistics:
    """What a pair, its ends and their neighbourhoods did before. Times are on the clock."""

    scales: tuple[float, ...]  # of the decayed counts, shortest first
    num_features: int  # the leading principal components of the edge features
    num_spare: int = 0  # further components, which only embeddings have
    groups: tuple[tuple[int, ...], ...] = ()  # of the node features, each with its own likeness
    num_rings: int = 0  # of anchors, whose peers are read
    typed: bool = False  # whether a pair's statistics end with those by type
    only: tuple[str, ...] | None = None  # the statistics to give, in order, where not all are read

    @classmethod
    def for_profile(
        cls, profile: Profile, edge_features: bool = True, screened: bool = True
    ) -> "EchoStatistics":
        """With `screened`, scores read only the features that have to do with the links."""
        shortest = min(profile.node_gap, profile.span / 32)
        scales = np.geomspace(shortest, profile.span / 2, NUM_SCALES)
        num_axes = len(profile.msg_axes) * edge_features
        num_features = min(profile.num_useful_axes, num_axes) if screened else num_axes
        useful = set(profile.x_useful if screened else range(profile.x_dim))
        groups = (tuple(filter(useful.__contains__, group)) for group in profile.x_groups)
        spec = cls(
            tuple(scales.tolist()),
            num_features,
            num_axes - num_features,
            tuple(filter(None, groups)),
            _num_rings(profile),
            profile.num_types > 1,
        )
        if profile.statistics is None and profile.repeat_share > _SETTLED:
            return replace(spec, only=tuple(n for n in spec.names if n not in _LEARNED_BY_HEART))
        if profile.statistics in (None, spec.names):
            return spec
        if unknown := set(profile.statistics or ()) - set(spec.names):
            raise ValueError(
                f"the saved model reads the statistic {min(unknown)!r}, which this version of "
                "pyg_tnsf does not have. Upgrade to open it."
            )
        return replace(spec, only=tuple(profile.statistics or ()))

    @property
    def of_nodes(self) -> dict[str, Scaling]:
        role = kernels.ROLE_READINGS | self._features("mean") | self._features("last")
        return self._chosen({f"{end}_{name}": role[name] for end in ("out", "in") for name in role})

    @property
    def of_pairs(self) -> dict[str, Scaling]:
        likeness = {
            f"group_{i}_{name}": scaling
            for i in range(len(self.groups))
            for name, scaling in LIKENESS_READINGS.items()
        }
        between = kernels.PAIR_READINGS | self._features("pair")
        by_type = TYPED_READINGS if self.typed else {}
        return self._chosen(between | peers.peer_readings(self.num_rings) | likeness | by_type)

    @property
    def names(self) -> list[str]:
        return [*self.of_nodes, *self.of_pairs]

    @property
    def width(self) -> int:
        return len(self.names)

    def _features(self, kind: str) -> dict[str, Scaling]:
        return {f"{kind}_feature_{i}": Scaling.SIGNED for i in range(self.num_features)}

    def _chosen(self, readings: dict[str, Scaling]) -> dict[str, Scaling]:
        return {name: readings[name] for name in self.only or readings if name in readings}

    def build(self, log: Log) -> Tracker:
        return _EchoTracker(log, self)


def _num_rings(profile: Profile) -> int:
    """Those that saved weights read, or else those that are worth their cost on this log."""
    if profile.statistics is not None:
        return sum(f"peer_{ring}_paths" in profile.statistics for ring in peers.RINGS)
    # On an undirected log each candidate is asked as a source too, and would need its own walk.
    if profile.undirected or profile.repeat_share > _SETTLED:
        return 0
    return len(peers.RINGS) - (profile.repeat_share > _MOSTLY_NEW)


class _EchoTracker(Tracker):
    def __init__(self, log: Log, spec: EchoStatistics) -> None:
        self.spec, self.reads_types = spec, spec.typed
        whole = replace(spec, only=None)
        self.widths = len(whole.of_nodes), len(whole.of_pairs)
        self.first_typed = self.widths[1] - len(TYPED_READINGS) * spec.typed
        self.node_columns = [list(whole.of_nodes).index(name) for name in spec.of_nodes]
        self.pair_columns = [list(whole.of_pairs).index(name) for name in spec.of_pairs]
        self.axes = np.array(log.profile.msg_axes[: spec.num_features + spec.num_spare])
        self.x_columns = np.array([column for group in spec.groups for column in group], np.int64)
        self.x_starts = np.cumsum([0, *map(len, spec.groups)])
        self._slots, self._limits = np.zeros(0, np.int64), peers.Limits()
        self._marks = Scratch(partial(peers.Marks.blank, limits=self._limits))
        super().__init__(log)

    def __call__(self, queries: Queries, nodes: QueryNodes) -> tuple[np.ndarray, np.ndarray]:
        of_nodes, of_pairs = self.allocate(queries, nodes)
        around = _NOBODY
        if self.spec.groups:
            around = np.full((len(nodes.node), 1 + NUM_PARTNERS), -1, np.int32)
        sweep = partial(self.fill, queries, nodes, (of_nodes, of_pairs, around))
        self._with_peers(sweep, queries, of_pairs)
        if self.spec.groups:
            self._add_likeness(nodes, around, of_pairs)
        if self.spec.only is None:
            return of_nodes, of_pairs
        return of_nodes.take(self.node_columns, axis=1), of_pairs.take(self.pair_columns, axis=2)

    def for_embeddings(self, queries: Queries, nodes: QueryNodes) -> tuple[np.ndarray, np.ndarray]:
        """The nodes' statistics, and after them the mean and the last of each spare feature."""
        if not self.spec.num_spare:
            return self(queries, nodes)
        half, of_pairs = self.widths[0] // 2, self.allocate(queries, nodes)[1]
        roles = np.zeros((len(nodes.node), 2, half + 2 * self.spec.num_spare), np.float32)
        self.fill(queries, nodes, (roles.reshape(len(roles), -1), of_pairs, _NOBODY))
        read, spare = (part.reshape(len(roles), -1) for part in np.split(roles, [half], axis=2))
        return np.hstack([read[:, self.node_columns], spare]), of_pairs

    def _with_peers(self, sweep: Callable[[], Any], queries: Queries, out: np.ndarray) -> None:
        """Peers are read off the log's graph, which needs no order, so threads share the rows."""
        if not self.spec.num_rings:
            sweep()
            return
        log, at = self.log, len(kernels.PAIR_READINGS) + self.spec.num_features
        links, asked = log.link_graph().links, UntypedQueries(*queries[:4])
        how = self.spec.num_rings, _PEER_SCALE * log.profile.num_events

        def read(rows: tuple[int, int]) -> None:
            with self._marks(log.num_nodes) as marks:
                peers.read_peers(links, marks, self._limits, asked, rows, *how, out, at)

        parts = shares(len(out), min(_ROWS_PER_THREAD, _PAIRS_PER_THREAD // out.shape[1]))
        if len(parts) == 1:
            sweep()
        run_together([sweep] * (len(parts) > 1) + [partial(read, rows) for rows in parts])

    def _add_likeness(self, nodes: QueryNodes, around: np.ndarray, of_pairs: np.ndarray) -> None:
        """From the features as they are now, so that changing a node's changes nothing kept."""
        around[:, 0] = nodes.node
        self._slots = with_room(self._slots, int(around.max()) + 1)
        x = self.log.node_features(renumber(around.reshape(-1), self._slots))
        at = self.first_typed - len(LIKENESS_READINGS) * len(self.spec.groups)
        x, ends = x.take(self.x_columns, axis=1), (nodes.src_index, nodes.dst_index)
        read_likeness(x, self.x_starts, around, *ends, of_pairs, at)

    def clear(self) -> None:
        self.pair_table, self.transition_table = PairTable(), PairTable()
        self.state = kernels.State(
            rates=1 / np.array(self.spec.scales),
            path_scale=self.spec.scales[NUM_SCALES // 2],
            roles=np.zeros((0, kernels.ROLE_WIDTH + 2 * len(self.axes))),
            pair_cells=self.pair_table.cells,
            num_pairs=self.pair_table.size,
            pairs=np.zeros((0, kernels.PAIR_WIDTH + self.spec.num_features)),
            transition_cells=self.transition_table.cells,
            num_transitions=self.transition_table.size,
            transitions=np.zeros((0, kernels.TRANSITION_WIDTH)),
            recent=np.zeros((0, kernels.NUM_RECENT), np.int32),
            partners=np.zeros((0, NUM_PARTNERS), np.int32),
            partner_times=np.zeros((0, NUM_PARTNERS)),
            num_partners=np.zeros(0, np.int32),
            marks=np.zeros((0, MARK_WIDTH), np.float32),
        )
        self.by_type = TypedRecords(self.log, self.state.rates) if self.spec.typed else None

    def reserve(self, num_events: int) -> None:
        if self.by_type:
            self.by_type.reserve(num_events)
        state = self.state
        pairs = with_room(state.pairs, self.pair_table.reserve(num_events))
        transitions = with_room(state.transitions, self.transition_table.reserve(num_events))
        if (
            pairs is state.pairs
            and transitions is state.transitions
            and self.pair_table.cells is state.pair_cells
            and self.transition_table.cells is state.transition_cells
            and self.log.num_nodes < len(state.marks)
        ):
            return
        per_node: dict = {
            name: with_room(getattr(state, name), self.log.num_nodes + 1)
            for name in ("recent", "partners", "partner_times", "num_partners", "marks")
        }
        self.state = state._replace(
            roles=with_room(state.roles, 2 * len(per_node["marks"])),
            pair_cells=self.pair_table.cells,
            pairs=pairs,
            transition_cells=self.transition_table.cells,
            transitions=transitions,
            **per_node,
        )

    def _events(self, end: int) -> kernels.Events:
        log, span = self.log, slice(self.position, end)
        features = np.empty((end - self.position, 0))
        if len(self.axes):
            # Not a BLAS product, whose rounding depends on how many rows come at once.
            features = np.einsum(
                "ef,af->ea", log.edge_features(np.arange(self.position, end)), self.axes
            )
        return kernels.Events(
            log.src[span], log.dst[span], log.t[span], np.ascontiguousarray(features)
        )

    def absorb(self, end: int) -> None:
        kernels.absorb(self.state, self._events(end), 0, end - self.position)
        if self.by_type:
            self.by_type.absorb(self.position, end)

    def changing(self, end: int) -> dict[str, np.ndarray]:
        state, span = self.state, slice(self.position, end)
        src, dst = self.log.src[span].copy(), self.log.dst[span]
        ends = np.concatenate([src, dst])
        return {
            "roles": np.concatenate([2 * src, 2 * dst + 1]),
            "pairs": add_pairs(state.pair_cells, state.num_pairs, src, dst),
            "transitions": kernels.add_transitions(
                state.transition_cells, state.num_transitions, state.recent, src, dst
            ),
            "recent": src,
            **dict.fromkeys(("partners", "partner_times", "num_partners"), ends),
            **(self.by_type.changing(self.position, end) if self.by_type else {}),
        }

    def array(self, name: str) -> np.ndarray:
        if self.by_type and name in self.by_type.arrays:
            return self.by_type.arrays[name]
        return getattr(self.state, name)

    def allocate(self, queries: Queries, nodes: QueryNodes) -> tuple[np.ndarray, np.ndarray]:
        return (
            np.zeros((len(nodes.node), self.widths[0]), np.float32),
            np.zeros((*queries.dst.shape, self.widths[1]), np.float32),
        )

    def sweep(
        self,
        queries: Queries,
        nodes: QueryNodes,
        rows: tuple[int, int],
        out: tuple[np.ndarray, ...],
    ) -> None:
        events = self._events(int(queries.visible[rows[1] - 1]))
        first_node = int(nodes.row.searchsorted(rows[0]))
        if self.by_type:
            self.by_type.sweep(self.position, queries, rows, out[1], self.first_typed)
        asked = UntypedQueries(*queries[:4]) if self.by_type else queries
        kernels.sweep(self.state, events, self.position, asked, nodes, rows, *out, first_node)
