"""Chooses a peer's settings on the validation split, and then ranks the test split."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from peers.contest import Contest
from peers.peer import Peer, Reading, Settings, ask

Trial = dict[str, Any]


@contextmanager
def timed(seconds: dict[str, float]) -> Iterator[None]:
    """Adds to `seconds["wall"]` and `seconds["cpu"]`."""
    clocks = {"wall": time.perf_counter, "cpu": time.process_time}
    started = {name: clock() for name, clock in clocks.items()}
    yield
    for name, clock in clocks.items():
        seconds[name] = seconds.get(name, 0) + clock() - started[name]


class Search:
    """Tries the values of one setting after another, and keeps each change that validates better.

    Args:
        trials: Those of earlier runs, which are not repeated. New ones are appended.
        save: Called after each new trial.
    """

    def __init__(
        self,
        kind: type[Peer],
        contest: Contest,
        queries: int,
        trials: list[Trial],
        save: Callable[[], None],
    ) -> None:
        self.kind, self.contest, self.queries = kind, contest, queries
        self.trials, self.save = trials, save
        self._fitted: dict[tuple, tuple[Peer, Trial]] = {}

    def best(self) -> Trial:
        rare = self.contest.repeat_share() < 0.1
        reading = {"latest": (None, 50, 10, 3), "unknown_last": (False, True)}
        reading["unseen_only"] = rare, not rare
        steps = [*reading.items(), *self.kind.grid.items(), ("latest", reading["latest"])]
        best = self._trial({name: values[0] for name, values in steps})
        for name, values in steps:
            trials = [self._trial(best["settings"] | {name: value}) for value in values]
            best = max(best, *trials, key=lambda trial: trial["mrr"])
        return best

    def _trial(self, settings: Settings) -> Trial:
        for trial in self.trials:
            if trial["settings"] == settings:
                return trial
        if (key := tuple(settings[name] for name in self.kind.grid)) not in self._fitted:
            self._fitted[key] = self._fit(settings)
        peer, fit = self._fitted[key]
        self.trials.append({"settings": settings, "mrr": self._validate(peer, settings), **fit})
        print(f"{self.kind.__name__}: {self.trials[-1]}", file=sys.stderr, flush=True)
        self.save()
        return self.trials[-1]

    def _fit(self, settings: Settings) -> tuple[Peer, Trial]:
        peer, seconds, validating = self.kind(settings, self.contest.num_items), {}, {}

        def validate() -> float:
            with timed(validating):
                mrr = self._validate(peer, settings)
            print(f"  validation MRR {100 * mrr:.2f}", file=sys.stderr, flush=True)
            return mrr

        with timed(seconds):
            chosen = peer.fit(self.contest.table[: self.contest.val.start], validate)
        return peer, {"chosen": chosen, "seconds": seconds, "seconds_validating": validating}

    def _validate(self, peer: Peer, settings: Settings) -> float:
        scores = partial(ask, peer, _reading(settings), self.contest)
        return float(np.mean(1 / self.contest.rank(self.contest.val, self.queries, scores)))


def rank_test(kind: type[Peer], contest: Contest, trial: Trial, queries: int) -> dict[str, Any]:
    """Each query is answered by a peer that was fitted to all events before its stretch."""
    settings, starts = (
        trial["settings"] | trial["chosen"],
        contest.stretches(contest.test, kind.fits),
    )
    peer, fitted_to, seconds = kind(settings, contest.num_items), None, {}

    def scores(src: np.ndarray, visible: np.ndarray) -> np.ndarray:
        nonlocal fitted_to
        out = np.empty((len(src), contest.num_items))
        ends = starts[starts.searchsorted(visible, "right") - 1]
        for end in np.unique(ends):
            if end != fitted_to:
                with timed(seconds):
                    peer.fit(contest.table[:end], None)
                fitted_to = end
            rows = ends == end
            out[rows] = ask(peer, _reading(settings), contest, src[rows], visible[rows])
        return out

    ranks = contest.rank(contest.test, queries, scores)
    events = contest.queries(contest.test, queries)
    return {"trial": trial, "seconds": seconds, "events": events.tolist(), "ranks": ranks.tolist()}


def _reading(settings: Settings) -> Reading:
    return Reading(*(settings[name] for name in Reading._fields))
