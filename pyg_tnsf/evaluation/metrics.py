"""The measures, and the error bars of their means."""

from typing import Any

import numpy as np
import pandas as pd

_FEWEST_SOURCES, _STRETCHES = 10, 20


def ap_and_auc(pos: np.ndarray, neg: np.ndarray) -> tuple[float, float]:
    """As scikit-learn defines them, from the positives' and negatives' scores. Ties are ties."""
    pos, neg = np.sort(pos), np.sort(neg)
    neg_below = neg.searchsorted(pos, "left")
    hits = len(pos) - pos.searchsorted(pos, "left")
    precision = hits / (hits + len(neg) - neg_below)
    beaten = (neg_below + neg.searchsorted(pos, "right")) / 2
    return float(precision.mean()), float(beaten.mean() / len(neg))


def rank_measures(ranks: np.ndarray) -> dict[str, np.ndarray]:
    return {"mrr": 1 / ranks, "hits@1": ranks <= 1, "hits@10": ranks <= 10}


def rank_summary(ranks: np.ndarray) -> dict[str, float]:
    means = {name: float(values.mean()) for name, values in rank_measures(ranks).items()}
    return means | {"queries": len(ranks)}


def gain(ranks: np.ndarray) -> np.ndarray:
    """What a true destination at each rank adds to a list's discounted cumulative gain."""
    return 1 / np.log2(1 + ranks)


def source_groups(src: np.ndarray) -> np.ndarray:
    """Groups of queries, from 0, that count as independent of each other.

    One source's queries succeed and fail together, so each source is a group. Where the sources
    are too few to show a spread, each stretch of consecutive queries is one.
    """
    groups, sources = pd.factorize(src)
    if len(sources) >= _FEWEST_SOURCES:
        return groups
    return np.arange(len(src)) * min(len(src), _STRETCHES) // len(src)


def with_errors(measures: dict[str, np.ndarray], groups: np.ndarray) -> dict[str, Any]:
    """Each measure's mean, and as `NAME_error` half the width of its 95% confidence interval.

    That is Student's, with the cluster-robust standard error. One group alone gives None.
    """
    from scipy.special import stdtrit  # A process that only serves need not load it.

    count, found = int(groups.max()) + 1, dict[str, Any]()
    for name, values in measures.items():
        found[name], found[f"{name}_error"] = float(values.mean()), None
        if count > 1:
            spread = np.square(np.bincount(groups, values - found[name])).sum()
            deviation = np.sqrt(spread * count / (count - 1)) / len(values)
            found[f"{name}_error"] = float(stdtrit(count - 1, 0.975) * deviation)
    return found


def summarise(
    measures: dict[str, np.ndarray], src: np.ndarray, chosen: np.ndarray | slice = slice(None)
) -> dict[str, Any] | None:
    """The means of some of the queries' measures, or None if there are none."""
    if len(src := src[chosen]) == 0:
        return None
    picked = {name: values[chosen] for name, values in measures.items()}
    return with_errors(picked, source_groups(src)) | {"queries": len(src)}
