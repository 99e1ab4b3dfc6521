"""The methods of a predictor that ask about links and nodes."""

from typing import Any

import numpy as np
import pandas as pd

from pyg_tnsf.data.nodes import Node
from pyg_tnsf.serving import ranking
from pyg_tnsf.serving.choice import Choice, read_exclusions
from pyg_tnsf.serving.edge_types import predicted_types
from pyg_tnsf.serving.explanation.groups import groups_of
from pyg_tnsf.serving.explanation.reasons import explain
from pyg_tnsf.serving.holder import Holder, Side, end_of, exclusive
from pyg_tnsf.serving.incoming import listed_ids, same_length
from pyg_tnsf.serving.live import LiveStream, Types
from pyg_tnsf.serving.probability import calibration
from pyg_tnsf.serving.similarity import similar
from pyg_tnsf.training.settings import plain
from pyg_tnsf.utils.options import check_count

_TOP_K_COLUMNS = pd.Index(["src", "rank", "dst", "score"])
_TOP_SOURCES_COLUMNS = pd.Index(["dst", "rank", "src", "score"])


class Questions(Holder):
    """A question changes nothing, and sees exactly the events strictly before its time."""

    @exclusive
    def score(self, src: Any, dst: Any = None, t: Any = None, edge_type: Any = None) -> np.ndarray:
        """A score for each link `(src, dst)` at time `t`: the higher, the likelier.

        `t` may be any time, and is by default just after the latest observed event. On a log with
        types, `edge_type` is the type of event that is asked about, by default the run's `target`.
        """
        src, dst, t, types, ends = self._pairs(src, dst, t, edge_type)
        scores = self._ask(lambda live: live.score(src, dst[:, None], t, types, ends.fresh_keys), t)
        return scores[:, 0]

    @exclusive
    def probability(
        self, src: Any, dst: Any = None, t: Any = None, edge_type: Any = None
    ) -> np.ndarray:
        """The chance that each pair links at `t` or within the horizon of `calibrate` after it.

        The arguments are those of `score`, and the type must be the one that was calibrated.
        """
        if (head := self._head) is None:
            raise ValueError(calibration.NOT_CALIBRATED)
        # Where `score` has a default type, this must not quietly take another.
        default = head.edge_type if len(predicted_types(self._stream.log.profile)) > 1 else None
        src, dst, t, types, ends = self._pairs(src, dst, t, edge_type, default)
        if (types != self._entry_types(head.edge_type)).any():
            raise ValueError(
                f"the probabilities are for events of the type {head.edge_type!r} alone. For "
                "another, calibrate again with that edge_type (--type)"
            )
        return self._ask(lambda live: head.ask(live, src, dst, t, types, ends.fresh_keys))

    @exclusive
    def explain(
        self, src: Any, dst: Any = None, t: Any = None, edge_type: Any = None
    ) -> pd.DataFrame:
        """The reasons for each link's score, for Echo and the rules. The arguments are `score`'s.

        Each row is one `reason`, with its `contribution`, a `sentence`, and as `evidence` a list of
        events before `t`. A link's contributions are Shapley values, and add up to its `score` less
        its `baseline`: what the source would give a typical destination that is a stranger.
        """
        groups, pairs = groups_of(self._stream), self._pairs(src, dst, t, edge_type)
        return self._ask(lambda live: explain(live, self._record.schema, groups, pairs), pairs.t)

    @exclusive
    def top_k(
        self,
        src: Any = None,
        t: Any = None,
        k: int = 10,
        candidates: Any = None,
        new_only: bool = False,
        exact: bool | None = None,
        *,
        exclude: Any = None,
        edge_type: Any = None,
    ) -> pd.DataFrame:
        """The `k` likeliest destinations of each source: columns `src`, `rank`, `dst`, `score`.

        A source is never offered to itself, unless the log has such events.

        Args:
            src: The sources. By default, all those observed before `t`.
            t: Any time. By default, just after the latest observed event.
            k: How many destinations each source gets at most.
            candidates: The destinations to choose from; by default all those observed before `t`.
            new_only: Leave out those that the source has linked to before `t`, with this type.
            exact: Whether to score every destination, or a shortlist drawn from the history. By
                default a shortlist is used when the destinations are many.
            exclude: Destinations that no source gets, or pairs that are not to be listed: a table
                of them, `(src, dst)` tuples, or a mapping from sources to destinations.
            edge_type: The type of event that is asked about. By default, the run's `target`.
        """
        if not (exact is None or isinstance(exact, bool | np.bool_)):
            raise ValueError(f"exact must be True, False or None, not {exact!r}")
        if candidates is not None and exact is not None and not exact:
            raise ValueError("given candidates are all scored, so exact=False does not apply")
        src, t, choice, fresh = self._listing(src, t, k, candidates, exclude, "src", "dst")
        choice = choice._replace(new_only=new_only, exact=exact)
        src, t, types = same_length(src=src, t=t, edge_type=self._entry_types(edge_type))
        found = self._ask(lambda live: ranking.top_k(live, src, t, types, choice), t)
        return self._list_table(_TOP_K_COLUMNS, src, found, fresh)

    @exclusive
    def top_sources(
        self,
        dst: Any = None,
        t: Any = None,
        k: int = 10,
        candidates: Any = None,
        new_only: bool = False,
        *,
        exclude: Any = None,
        edge_type: Any = None,
    ) -> pd.DataFrame:
        """The `k` likeliest sources of each destination: columns `dst`, `rank`, `src`, `score`.

        The arguments are those of `top_k` with the ends swapped, so `candidates` and the single
        ids of `exclude` are sources. Its pairs still name the source first. Every candidate is
        scored. A model that was trained in both directions is asked for the inverse link.
        """
        dst, t, choice, fresh = self._listing(dst, t, k, candidates, exclude, "dst", "src")
        choice = choice._replace(new_only=new_only)
        dst, t, types = same_length(dst=dst, t=t, edge_type=self._entry_types(edge_type))
        found = self._ask(lambda live: ranking.top_sources(live, dst, t, types, choice), t)
        return self._list_table(_TOP_SOURCES_COLUMNS, dst, found, fresh)

    @exclusive
    def similar(
        self,
        dst: Any = None,
        k: int = 10,
        t: Any = None,
        candidates: Any = None,
        *,
        src: Any = None,
        exclude: Any = None,
        edge_type: Any = None,
    ) -> pd.DataFrame:
        """The `k` destinations whose sources are most like each one's own.

        The columns are `dst`, `rank`, `similar`, `score` and `shared`. `shared` counts the sources
        that both had before `t`, and `score` divides that by the geometric mean of how many each
        had, so it is at most 1. The answer rests on the events alone, and not on the model.

        Args:
            dst: The destinations. By default, all those observed before `t`.
            k: How many each gets at most. Those that share no source are never listed.
            t: One time. By default, just after the latest observed event.
            candidates: The nodes to choose from.
            src: In place of `dst`, sources, to compare by their destinations. The first column is
                then `src`.
            exclude: Nodes that no list has, or pairs of an asked node and one that its list lacks.
            edge_type: The types of the events that count. By default the run's `target`, or all.
        """
        if src is not None and dst is not None:
            raise ValueError("give dst or src, not both")
        side: Side = "dst" if src is None else "src"
        self._one_clock(t, "similar")
        asked = dst if src is None else src
        node, t, choice, fresh = self._listing(asked, t, k, candidates, exclude, side, side)
        target = self._stream.log.profile.target
        types = tuple(target) if target and edge_type is None else self._some_types(edge_type)
        found = self._ask(lambda live: similar(live, node, t, types, choice, side == "src"), t)
        columns = pd.Index([side, "rank", "similar", "score"])
        return self._list_table(columns, node, found.lists, fresh).assign(shared=found.shared)

    @exclusive
    def sources(self, t: Any = None, edge_type: Any = None) -> np.ndarray:
        """The ids that were the source of an event before `t`, in order of their first one.

        With `edge_type`, only the events of these types count.
        """
        t, types = self._one_clock(t, "sources"), self._some_types(edge_type)
        return self.schema.nodes.decode(self._known("src", t, types))

    @exclusive
    def destinations(self, t: Any = None, edge_type: Any = None) -> np.ndarray:
        """The same as `sources`, for the other end."""
        t, types = self._one_clock(t, "destinations"), self._some_types(edge_type)
        return self.schema.nodes.decode(self._known("dst", t, types))

    @exclusive
    def embed(self, node: Any, t: Any = None, side: Side = "src") -> np.ndarray:
        """Node embeddings `[n, D]` at `t`. In a bipartite log, `side` says whose ids these are."""
        node, ends = self._nodes(node, side)
        node, t = same_length(node=node, t=self._clock(t))
        count = len(node)
        if count == 0:  # One real row shows the width.
            node, t = np.zeros(1, np.int64), self._clock(None)
        return self._ask(lambda live: live.embed(node, t, ends.fresh_keys), t)[:count]

    def _one_clock(self, t: Any, question: str) -> np.ndarray:
        if len(t := self._clock(t)) != 1:
            raise ValueError(f"{question} takes one time, not {len(t):,}")
        return t

    def _known(self, side: Side, t: np.ndarray, types: Types = None) -> np.ndarray:
        def known(live: LiveStream) -> np.ndarray:
            everyone, debuts = live.known(side == "dst", types)
            return everyone[: debuts.searchsorted(live.log.visible(t[0]))]

        return self._ask(known, t)

    def _listing(
        self, asked: Any, t: Any, k: int, candidates: Any, exclude: Any, side: Side, listed: Side
    ) -> tuple[np.ndarray, np.ndarray, Choice, list[Node]]:
        """The nodes that get lists, their times, what the lists may have, and the new nodes."""
        check_count("k", k := plain(k), least=1)
        record, sides = self._record, (end_of(side), end_of(listed))
        own: Any = [] if asked is None else asked
        others: Any = [] if candidates is None else candidates
        if side == listed:
            own, others = listed_ids(own).tolist(), listed_ids(others).tolist()
            both, ends = self._nodes(own + others, side)
            node, pool = both[: len(own)], both[len(own) :]
        else:
            ends = record.asked_ends(*((own, others) if side == "src" else (others, own)))
            node, pool = getattr(ends, side), getattr(ends, listed)
        if asked is None:
            t = self._one_clock(t, f"a question with no {side}")
            node = self._known(side, t)
        else:
            t = self._clock(t)
        node, t = same_length(**{side: node, "t": t})
        excluded = read_exclusions(record, exclude, ends, *sides)
        distinct = None if candidates is None else pd.unique(pool)
        return node, t, Choice(int(k), distinct, excluded, ends.fresh_keys), ends.fresh

    def _list_table(
        self, columns: pd.Index, asked: np.ndarray, lists: ranking.Lists, fresh: list[Node]
    ) -> pd.DataFrame:
        decode = self._record.schema.nodes.decode
        asker, listed = decode(asked, fresh)[lists.row], decode(lists.node, fresh)
        cells = asker, lists.ranks(), listed, lists.score
        table = pd.DataFrame(dict(enumerate(cells)), copy=False)
        table.columns = columns.copy()  # pandas is slow to make an index of text.
        return table
