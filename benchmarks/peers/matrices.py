"""`implicit`'s ALS and item-kNN, which see a log as a matrix of sources by items."""

import warnings
from collections.abc import Callable
from typing import ClassVar

import numpy as np
import pandas as pd
from implicit import nearest_neighbours
from implicit.cpu.als import AlternatingLeastSquares
from implicit.utils import ParameterWarning
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits
from turns import THREADS

from peers.peer import Peer, Settings

warnings.filterwarnings("ignore", category=ParameterWarning)


class MatrixPeer(Peer):
    package = "implicit"

    def matrix(self, rows: np.ndarray, items: np.ndarray, weights: np.ndarray) -> csr_matrix:
        """The logarithm keeps a pair that is repeated often from outweighing all the rest."""
        shape = rows.max() + 1, self.num_items
        return csr_matrix((weights, (rows, items)), shape, np.float32).log1p() / np.float32(
            np.log(2)
        )

    def of_events(self, events: pd.DataFrame) -> csr_matrix:
        """Old events fade, with a `half_life` that is a share of the events."""
        age = np.linspace(1, 0, len(events))
        weights = 0.5 ** (age / (self.settings["half_life"] or np.inf))
        items = events["item"].to_numpy()
        self.known = np.bincount(items, minlength=self.num_items) > 0
        return self.matrix(pd.factorize(events["src"])[0], items, weights)

    def of_histories(self, histories: list[np.ndarray]) -> csr_matrix:
        rows = np.arange(len(histories)).repeat([len(items) for items in histories])
        return self.matrix(rows, np.concatenate(histories), np.ones(len(rows)))


class ALS(MatrixPeer):
    """Hu, Koren and Volinsky 2008. A source's factors are solved anew for each query."""

    fits = 10
    grid: ClassVar = {
        "alpha": (10, 3, 40),
        "regularization": (10, 1, 100),
        "half_life": (None, 0.25),
        "factors": (64, 32, 128, 256),
    }

    def fit(self, events: pd.DataFrame, validate: Callable[[], float] | None) -> Settings:
        own = {name: self.settings[name] for name in ("factors", "regularization", "alpha")}
        with threadpool_limits(1, "blas"):  # As `implicit` asks: it has threads of its own.
            self.model = AlternatingLeastSquares(**own, num_threads=THREADS, random_state=0)
            self.model.fit(self.of_events(events), show_progress=False)
        return {}

    def score(self, histories: list[np.ndarray]) -> np.ndarray:
        rows = np.arange(len(histories))
        factors = self.model.recalculate_user(rows, self.of_histories(histories))
        return factors @ self.model.item_factors.T


class ItemKNN(MatrixPeer):
    """An item's score is the sum of its similarities to the source's items."""

    fits = 100
    grid: ClassVar = {
        "weighting": ("Cosine", "TFIDF", "BM25"),
        "neighbours": (200, 20, 1000),
        "half_life": (None, 0.25, 0.1),
    }

    def fit(self, events: pd.DataFrame, validate: Callable[[], float] | None) -> Settings:
        kind = getattr(nearest_neighbours, f"{self.settings['weighting']}Recommender")
        self.model = kind(K=self.settings["neighbours"], num_threads=THREADS)
        self.model.fit(self.of_events(events).astype(np.float64), show_progress=False)
        return {}

    def score(self, histories: list[np.ndarray]) -> np.ndarray:
        return (self.of_histories(histories) @ self.model.similarity).toarray()
