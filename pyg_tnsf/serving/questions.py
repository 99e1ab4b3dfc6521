"""The methods of a predictor that ask about links and nodes."""

from typing import Any

import numpy as np
import pandas as pd

from pyg_tnsf.serving import ranking
from pyg_tnsf.serving.holder import Holder, Side, exclusive
from pyg_tnsf.serving.incoming import same_length
from pyg_tnsf.serving.probability import calibration
from pyg_tnsf.training.settings import plain
from pyg_tnsf.utils.options import check_count

_TOP_K_COLUMNS = pd.Index(["src", "rank", "dst", "score"])


class Questions(Holder):
    """A question changes nothing, and sees exactly the events strictly before its time."""

    @exclusive
    def score(self, src: Any, dst: Any = None, t: Any = None) -> np.ndarray:
        """A score for each link `(src, dst)` at time `t`: the higher, the likelier.

        `t` may be any time, and is by default just after the latest observed event.
        """
        src, dst, t, fresh_keys = self._pairs(src, dst, t)
        return self._ask(lambda live: live.score(src, dst[:, None], t, fresh_keys), t)[:, 0]

    @exclusive
    def probability(self, src: Any, dst: Any = None, t: Any = None) -> np.ndarray:
        """The chance that each pair links at `t` or within the horizon of `calibrate` after it.

        The arguments are those of `score`.
        """
        if (head := self._head) is None:
            raise ValueError(calibration.NOT_CALIBRATED)
        pairs = self._pairs(src, dst, t)
        return self._ask(lambda live: head.ask(live, *pairs))

    @exclusive
    def top_k(
        self,
        src: Any,
        t: Any = None,
        k: int = 10,
        candidates: Any = None,
        new_only: bool = False,
        exact: bool | None = None,
    ) -> pd.DataFrame:
        """The `k` likeliest destinations of each source: columns `src`, `rank`, `dst`, `score`.

        A source is never offered to itself, unless the log has such events.

        Args:
            src: The sources.
            t: Any time. By default, just after the latest observed event.
            k: How many destinations each source gets at most.
            candidates: The destinations to choose from; by default all those observed before `t`.
            new_only: Leave out those that the source has linked to before `t`.
            exact: Whether to score every destination, or a shortlist drawn from the history. By
                default a shortlist is used when there are more than 25,000 destinations.
        """
        check_count("k", k := plain(k), least=1)
        if not (exact is None or isinstance(exact, bool | np.bool_)):
            raise ValueError(f"exact must be True, False or None, not {exact!r}")
        if candidates is not None and exact is not None and not exact:
            raise ValueError("given candidates are all scored, so exact=False does not apply")
        ends = self._record.asked_ends(src, [] if candidates is None else candidates)
        src, t = same_length(src=ends.src, t=self._clock(t))
        pool = None if candidates is None else pd.unique(ends.dst)
        choice = ranking.Choice(int(k), pool, new_only, exact)
        found = self._ask(lambda live: ranking.top_k(live, src, t, choice, ends.fresh_keys), t)
        counts = np.array([len(dst) for dst, _ in found], np.int64)
        dst, score = map(np.concatenate, zip((src[:0], t[:0]), *found, strict=True))
        nodes = self._record.schema.nodes
        src, dst = nodes.decode(src.repeat(counts), ends.fresh), nodes.decode(dst, ends.fresh)
        rank = np.arange(1, len(dst) + 1) - (counts.cumsum() - counts).repeat(counts)
        table = pd.DataFrame(dict(enumerate((src, rank, dst, score))), copy=False)
        table.columns = _TOP_K_COLUMNS.copy()  # pandas is slow to make an index of text.
        return table

    @exclusive
    def embed(self, node: Any, t: Any = None, side: Side = "src") -> np.ndarray:
        """Node embeddings `[n, D]` at `t`. In a bipartite log, `side` says whose ids these are."""
        node, ends = self._nodes(node, side)
        node, t = same_length(node=node, t=self._clock(t))
        count = len(node)
        if count == 0:  # One real row shows the width.
            node, t = np.zeros(1, np.int64), self._clock(None)
        return self._ask(lambda live: live.embed(node, t, ends.fresh_keys), t)[:count]
