"""Average precision and ROC AUC, as scikit-learn defines them."""

import numpy as np


def ap_and_auc(pos: np.ndarray, neg: np.ndarray) -> tuple[float, float]:
    """From the scores of the positives and of the negatives. Equal scores are true ties."""
    pos, neg = np.sort(pos), np.sort(neg)
    neg_below = neg.searchsorted(pos, "left")
    hits = len(pos) - pos.searchsorted(pos, "left")
    precision = hits / (hits + len(neg) - neg_below)
    beaten = (neg_below + neg.searchsorted(pos, "right")) / 2
    return float(precision.mean()), float(beaten.mean() / len(neg))


def rank_summary(ranks: np.ndarray) -> dict[str, float]:
    return {
        "mrr": float((1 / ranks).mean()),
        "hits@1": float((ranks <= 1).mean()),
        "hits@10": float((ranks <= 10).mean()),
        "queries": len(ranks),
    }
