"""What is derived from a ledger to answer questions quickly. All of it can be rebuilt."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from pyg_tnsf.engine.scorer import Scorer
from pyg_tnsf.engine.stream import Stream
from pyg_tnsf.history.ledger import Ledger
from pyg_tnsf.history.queries import Queries
from pyg_tnsf.history.tracker import TrackerSpec
from pyg_tnsf.history.typed_catalogue import TypedCatalogue
from pyg_tnsf.loader.inputs import Inputs

#: The latest so many events, and the rest of their timestamps, can change at a cost that does not
#: grow with the log. Before them, a change replays the log.
REACH = 1024
_LONGEST_REACH = 1 << 17  # The way back takes about a kilobyte an event.

Types = tuple[int, ...] | None  # some types of event, or all


class LiveStream:
    """Follows a ledger, and answers queries in node indices and on the model's clock.

    One scorer stays near the end of the log. A question about an earlier time makes a second one,
    so that the first need not start again.

    Args:
        stream: On a log that has the ledger's events.
    """

    def __init__(self, ledger: Ledger, stream: Stream) -> None:
        self.ledger, self.stream, self.log = ledger, stream, stream.log
        self.catalogue = TypedCatalogue(self.log)
        self._scorers = [Scorer(stream)]
        # Made when a question first needs them, and kept until the events change.
        self._known: dict[tuple[bool, Types], tuple[np.ndarray, np.ndarray]] = {}
        self._links: tuple[tuple[int, Types], tuple[csr_array, csr_array]] | None = None
        self._followed()

    @property
    def is_far_behind(self) -> bool:
        """Whether many events are waiting, and following them is not mostly work done again."""
        waiting = len(self.ledger) - len(self.log) // self.log.entries_per_event
        return waiting >= REACH and 2 * waiting >= len(self.ledger) - self._first_to_enter()

    def follow(self, asked: np.ndarray | None = None, on_trial: int = 0) -> None:
        """Goes back to where the ledger has changed, and enters its events from there.

        Args:
            asked: The times of the next question. If it sees none of the changes, they wait, so
                that scoring and observing within one long timestamp never sorts it again.
            on_trial: How many of the events will be taken back, which must not cost the way back.
        """
        if self.ledger.changed_from is None:
            return
        start = self._first_to_enter()
        if asked is not None and len(asked) and asked.max() <= self._time_of_change(start):
            self.log.follow_nodes(self.ledger)
            return
        self.catalogue.rewind(entry := start * self.log.entries_per_event)
        for scorer in self._scorers:
            scorer.rewind(entry)
        self.log.follow(self.ledger, start)
        self._followed(on_trial)

    def settle(self) -> None:
        """Does now what the next question would have to do, up to the last timestamp."""
        if len(self.log):
            self._scorers[0].seek(int(self.log.visible(self.log.t[-1])))

    def score(
        self,
        src: np.ndarray,
        dst: np.ndarray,
        t: np.ndarray,
        edge_type: np.ndarray,
        fresh_keys: np.ndarray,
    ) -> np.ndarray:
        """Scores `[Q, C]` of each source against its row of `dst`, for its type of entry."""
        scores = np.empty(dst.shape)
        for scorer, rows, queries in self._dealt(src, dst, t):
            if self.log.typed:
                queries = queries._replace(edge_type=edge_type[rows])
            scores[rows] = scorer.score(queries, fresh_keys)
        return scores

    def inputs(
        self,
        src: np.ndarray,
        dst: np.ndarray,
        t: np.ndarray,
        edge_type: np.ndarray,
        fresh_keys: np.ndarray,
    ) -> tuple[Callable[[Inputs], np.ndarray], Inputs]:
        """The model as a function, and what it would be given for one row of `score`."""
        ((scorer, _, queries),) = self._dealt(src, dst, t)
        queries = queries._replace(edge_type=edge_type if self.log.typed else None)
        return scorer.score_inputs, scorer.inputs(queries, fresh_keys)

    def statistics(
        self, spec: TrackerSpec, src: np.ndarray, dst: np.ndarray, t: np.ndarray
    ) -> np.ndarray:
        """Statistics `[Q, C, spec.width]` of the same pairs."""
        found = np.empty((*dst.shape, spec.width))
        for scorer, rows, queries in self._dealt(src, dst, t):
            found[rows] = scorer.statistics(spec, queries)
        return found

    def embed(self, node: np.ndarray, t: np.ndarray, fresh_keys: np.ndarray) -> np.ndarray:
        order: list[np.ndarray] = []
        pieces: list[np.ndarray] = []
        for scorer, rows, queries in self._dealt(node, node[:, None], t):
            order.append(rows)
            pieces += scorer.embeddings(queries, fresh_keys)
        return np.concatenate(pieces)[np.concatenate(order).argsort()]

    def known(self, as_dst: bool, types: Types = None) -> tuple[np.ndarray, np.ndarray]:
        """The distinct nodes at one end of the events, oldest first, and their first events."""
        if (as_dst, types) not in self._known:
            e_id = self._events(len(self.log), types)
            nodes = (self.log.dst if as_dst else self.log.src)[e_id]
            is_first = ~pd.Series(nodes, copy=False).duplicated().to_numpy()
            self._known[as_dst, types] = nodes[is_first], e_id[is_first]
        return self._known[as_dst, types]

    def links(self, visible: int, types: Types) -> tuple[csr_array, csr_array]:
        """A matrix with a 1 for each distinct pair of the first events, and its transpose."""
        if self._links is None or self._links[0] != (visible, types):
            log, e_id = self.log, self._events(visible, types)
            cells = np.ones(len(e_id), bool), (log.src[e_id], log.dst[e_id])
            matrix = csr_array(cells, (max(log.num_nodes, 1),) * 2).astype(np.int32)
            self._links = (visible, types), (matrix, matrix.T.tocsr())
        return self._links[1]

    def _events(self, visible: int, types: Types) -> np.ndarray:
        """The first entries that stand for events of these types, and not for their inverses."""
        log = self.log
        if types is not None:
            return np.flatnonzero(np.isin(log.edge_type[:visible], log.entry_type(types)))
        if log.profile.both_directions:
            return np.flatnonzero(log.edge_type[:visible] % 2 == 0)
        return np.arange(visible)

    def _dealt(
        self, src: np.ndarray, dst: np.ndarray, t: np.ndarray
    ) -> Iterator[tuple[Scorer, np.ndarray, Queries]]:
        """The rows in time order, each with the scorer that can reach it."""
        order = np.argsort(t, kind="stable")
        queries = Queries(src[order, None], dst[order], t[order], self.log.visible(t[order]))
        if past := int(queries.visible.searchsorted(self._scorers[0].earliest)):
            if len(self._scorers) == 1:
                self._scorers.append(Scorer(self.stream.fork()))
            yield self._scorers[1], order[:past], queries.rows(slice(past))
        if past < len(order):
            yield self._scorers[0], order[past:], queries.rows(slice(past, None))

    def _first_to_enter(self) -> int:
        """The first changed row, or the first of its timestamp as it is now or as it was."""
        t, clock, start = self.ledger.t, self.log.t, self.ledger.changed_from or 0
        entry = start * self.log.entries_per_event
        is_tied = 0 < start < len(t) and t[start] == t[start - 1]
        was_tied = 0 < entry < len(clock) and clock[entry] == clock[entry - 1]
        return int(t.searchsorted(t[start - 1])) if is_tied or was_tied else start

    def _time_of_change(self, start: int) -> float:
        """The earlier of this row's times on the clock, as it is now and as it was."""
        entry, now = start * self.log.entries_per_event, self.ledger.t[start : start + 1]
        return min([*self.log.profile.model_time(now), *self.log.t[entry : entry + 1], np.inf])

    def _followed(self, on_trial: int = 0) -> None:
        log, t = self.log, self.ledger.t
        start = int(t.searchsorted(t[-REACH - on_trial])) if len(t) > REACH + on_trial else 0
        log.unsettled = max(start, len(t) - _LONGEST_REACH) * log.entries_per_event
        self.catalogue.catch_up()
        self._known, self._links = {}, None
        self.ledger.mark_followed()
