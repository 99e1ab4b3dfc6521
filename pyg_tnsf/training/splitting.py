"""Where a run cuts its log."""

from collections.abc import Collection
from itertools import pairwise

import numpy as np

from pyg_tnsf.data.clock import Clock
from pyg_tnsf.data.temporal import split_points
from pyg_tnsf.evaluation.task import Split
from pyg_tnsf.training.settings import Settings


def split_log(
    t: np.ndarray,
    clock: Clock,
    settings: Settings,
    given: Collection[str],
    is_target: np.ndarray | None = None,
) -> list[Split]:
    """The training split, then the validation and test splits that are asked for.

    No cut divides a timestamp. A cut by ratio moves to the next timestamp where it would leave a
    split empty. `given` names the settings that the caller chose. With `is_target`, the ratios are
    shares of those events, and every split has some of them.
    """
    if is_target is None:
        return _split(t, clock, settings, given)
    of_targets, starts = _split(t[is_target], clock, settings, given), [0]
    for split in of_targets[1:]:
        time = getattr(settings, f"{split.name}_from")
        first = t[is_target][split.start] if time is None else clock.encode(time)[0]
        starts.append(int(t.searchsorted(first)))
    ranges = pairwise([*starts, len(t)])
    return [Split(split.name, *ends) for split, ends in zip(of_targets, ranges, strict=True)]


def _split(t: np.ndarray, clock: Clock, settings: Settings, given: Collection[str]) -> list[Split]:
    val_ratio, test_ratio = settings.val_ratio, settings.test_ratio
    wanted = {
        "train": True,
        "val": settings.validates,
        "test": test_ratio > 0 or settings.test_from is not None,
    }
    val_start, test_start = (
        None if time is None else int(t.searchsorted(clock.encode(time)[0]))
        for time in (settings.val_from, settings.test_from)
    )
    if val_start is None and test_start is None:
        by_ratio = split_points(t, val_ratio, test_ratio)
        val_start, test_start = _spread(t, *by_ratio, wanted["val"], wanted["test"])
    elif test_start is None and "test_ratio" in given:
        test_start = split_points(t, 0, test_ratio)[1]
    elif test_start is None:  # The two splits have half of the rest each.
        assert val_start is not None
        test_start = val_start + _cut_in_two(t[val_start:], 0.5)
    elif val_start is None:
        val_start = _cut_in_two(t[:test_start], val_ratio * len(t) / max(test_start, 1))
    assert val_start is not None
    cuts = 0, val_start, test_start, len(t)
    splits = [Split(name, *cuts[i : i + 2]) for i, name in enumerate(wanted) if wanted[name]]
    for split in splits:
        if split.start >= split.end:
            raise ValueError(_why_empty(split.name, t, clock, settings))
    return splits


def _cut_in_two(t: np.ndarray, later_share: float) -> int:
    if later_share >= 1:
        return 0
    return _spread(t, *split_points(t, 0, later_share), False, later_share > 0)[1]


def _spread(
    t: np.ndarray, val_start: int, test_start: int, has_val: bool, has_test: bool
) -> tuple[int, int]:
    """Moves the cuts by as few timestamps as give each split one."""
    starts = np.r_[0, np.flatnonzero(t[1:] != t[:-1]) + 1, len(t)]
    if len(starts) - 1 < 1 + has_val + has_test:
        return val_start, test_start
    val, test = starts.searchsorted([val_start, test_start])
    test = min(max(test, val + has_val), len(starts) - 1 - has_test)
    return int(starts[min(val, test - has_val)]), int(starts[test])


def _why_empty(name: str, t: np.ndarray, clock: Clock, settings: Settings) -> str:
    cuts = [
        f"{part}_from={time}" if time is not None else f"{part}_ratio={ratio}"
        for part, time, ratio in (
            ("val", settings.val_from, settings.val_ratio),
            ("test", settings.test_from, settings.test_ratio),
        )
    ]
    name = {"train": "training", "val": "validation"}.get(name, name)
    events = "events of the target" if settings.target else "events"
    return (
        f"the {name} split is empty: {len(t):,} {events} at {len(np.unique(t)):,} distinct times, "
        f"from {clock.describe(t[0])} to {clock.describe(t[-1])}, with {' and '.join(cuts)}. "
        "A split never cuts through a timestamp."
    )
