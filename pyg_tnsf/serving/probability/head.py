"""The network that turns a model's score and a pair's recent rates into a probability."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from pyg_tnsf.data.nodes import Id
from pyg_tnsf.history.rates import TALLIES, RateStatistics
from pyg_tnsf.serving.live import LiveStream

_FLOOR = 0.003  # A count far below this reads as none.
_PAIRS_AT_ONCE = 1 << 13
_ARRAYS = ("knots", "bounds", "direct")


@dataclass(frozen=True, eq=False)
class Head:
    """Plain data, in float64, so that no answer depends on what else is asked.

    Attributes:
        within: The horizon, in the log's ticks.
        rates: What it looks up, on the model's clock.
        statistics: The names of its inputs, in order.
        knots: Some scores, over what each of them reads as. Every model has a scale of its own.
        bounds: The least and the greatest of each input. Past them nothing was learned.
        layers: Each layer's weights, with its biases as the last row.
        direct: The weights from the inputs straight to the log-odds.
        edge_type: The name of the type of event whose chance it gives, if the log has types.
    """

    within: float
    rates: RateStatistics
    statistics: list[str]
    knots: np.ndarray
    bounds: np.ndarray
    layers: list[np.ndarray]
    direct: np.ndarray
    edge_type: Id | None = None

    def ask(
        self,
        live: LiveStream,
        src: np.ndarray,
        dst: np.ndarray,
        t: np.ndarray,
        types: np.ndarray,
        keys: np.ndarray,
    ) -> np.ndarray:
        """Each pair's probability. `keys` are those of the new nodes."""
        found, order = np.empty(len(t)), np.argsort(t, kind="stable")
        for start in range(0, len(t), _PAIRS_AT_ONCE):
            rows = order[start : start + _PAIRS_AT_ONCE]
            asked = src[rows], dst[rows, None], t[rows]
            score, rates = (
                live.score(*asked, types[rows], keys),
                live.statistics(self.rates, *asked),
            )
            found[rows] = sigmoid(self.log_odds(score[:, 0], rates[:, 0], live.log.undirected))
        return found

    def log_odds(self, score: np.ndarray, rates: np.ndarray, undirected: bool) -> np.ndarray:
        """On an undirected log, the mean over the pair's two orders."""
        total, orders = np.zeros(len(score)), self._columns[: 1 + undirected]
        every = inputs(score, rates, self.rates, self.knots)
        for columns in orders:
            x = np.minimum(np.maximum(every[:, columns], self.bounds[0]), self.bounds[1])
            total += x @ self.direct
            for layer in self.layers[:-1]:
                x = np.maximum(x @ layer[:-1] + layer[-1], 0)
            total += x @ self.layers[-1][:-1, 0] + self.layers[-1][-1, 0]
        return total / len(orders)

    def pack(self) -> dict[str, Any]:
        packed = {name: torch.from_numpy(getattr(self, name)) for name in _ARRAYS}
        return packed | {
            "within": self.within,
            "edge_type": self.edge_type,
            "scales": list(self.rates.scales),
            "window": self.rates.window,
            "statistics": self.statistics,
            "layers": list(map(torch.from_numpy, self.layers)),
        }

    @classmethod
    def unpack(cls, saved: dict[str, Any]) -> "Head":
        rates = RateStatistics(tuple(saved["scales"]), saved["window"])
        if unknown := set(saved["statistics"]) - set(input_names(rates)):
            raise ValueError(
                f"the file's probabilities read {min(unknown)!r}, a statistic that this version "
                "of pyg_tnsf does not have. Upgrade to open it."
            )
        arrays = {name: saved[name].numpy() for name in _ARRAYS}
        layers = [layer.numpy() for layer in saved["layers"]]
        within, statistics, edge_type = saved["within"], saved["statistics"], saved.get("edge_type")
        return cls(within, rates, statistics, layers=layers, edge_type=edge_type, **arrays)

    @cached_property
    def _columns(self) -> np.ndarray:
        """Where its inputs are, and where they are with the two ends exchanged."""
        other = {"src": "dst", "dst": "src"}
        parts = (name.split(".", 1) for name in self.statistics)
        exchanged = [f"{other.get(whose, whose)}.{what}" for whose, what in parts]
        place = input_names(self.rates).index
        return np.array([list(map(place, names)) for names in (self.statistics, exchanged)], int)


def input_names(statistics: RateStatistics) -> list[str]:
    return [*(name for name in statistics.names if not name.startswith("log.")), "model.score"]


def inputs(
    score: np.ndarray, rates: np.ndarray, statistics: RateStatistics, knots: np.ndarray
) -> np.ndarray:
    """All that a head may read.

    A share becomes the count that it would be at the log's present pace. So when the whole log
    slows down, the probabilities follow. As an input of its own the pace would not do that: a log
    has too few independent times to learn its effect from.
    """
    tallies = rates.reshape(len(rates), len(TALLIES) + 1, -1)
    counts = tallies[:, :-1].copy()
    counts[:, :, 1:] *= tallies[:, -1:, :1] * statistics.scales
    return np.column_stack([log_counts(counts).reshape(len(rates), -1), np.interp(score, *knots)])


def log_counts(counts: np.ndarray) -> np.ndarray:
    return np.log(counts + _FLOOR)


def score_knots(scores: np.ndarray) -> np.ndarray:
    """Knots by which a score reads as the log-odds of its rank among these."""
    ordered = np.sort(scores)
    knots = np.unique(ordered[(sigmoid(np.linspace(-8, 8, 65)) * len(scores)).astype(int)])
    # Between two knots that are very close, rounding errors would become large steps.
    knots = knots[np.diff(knots, prepend=-np.inf) > 1e-3 * np.abs(knots) + 1e-5]
    rank = (ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")) / (2 * len(scores))
    return np.array([knots, np.log(rank / (1 - rank))])


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -log_odds))
