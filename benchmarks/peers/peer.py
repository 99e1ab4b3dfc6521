"""What a peer must do, and what is done for it where it has no answer."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from peers.contest import Contest

Settings = dict[str, Any]
_TIE_BREAK = 1e-9  # below the rounding of the peers' float32 scores


class Peer(ABC):
    """Fitted to the events before some time, and then asked about later histories.

    Attributes:
        package: Where it comes from, for the record of versions.
        grid: The values to try for each setting. The search starts from the first of each.
        fits: How many times it is fitted during the test split, each time to all earlier events.
        known: Per item, whether it can score it.
    """

    package: ClassVar[str]
    grid: ClassVar[dict[str, tuple]]
    fits: ClassVar[int]
    known: np.ndarray

    def __init__(self, settings: Settings, num_items: int) -> None:
        self.settings, self.num_items = settings, num_items

    @abstractmethod
    def fit(self, events: pd.DataFrame, validate: Callable[[], float] | None) -> Settings:
        """Returns the settings that `validate`, the validation MRR as it stands, has chosen."""

    @abstractmethod
    def score(self, histories: list[np.ndarray]) -> np.ndarray:
        """`[Q, items]`, from lists of known items, oldest first. None is empty."""


class Reading(NamedTuple):
    """How a fitted peer is asked. These settings need no new fit."""

    latest: int | None  # how many of the source's events it is given
    unseen_only: bool  # whether the source's past partners go last
    unknown_last: bool  # else an unknown item takes the place that its popularity gives it


def ask(
    peer: Peer, reading: Reading, contest: Contest, src: np.ndarray, visible: np.ndarray
) -> np.ndarray:
    """A score for every item. Popularity breaks ties, and answers where the peer cannot."""
    histories, popularity = contest.histories(src, visible), contest.popularity(visible)
    given = [items[peer.known[items]][-(reading.latest or 0) :] for items in histories]
    scores = popularity.copy()
    if rows := [row for row, items in enumerate(given) if len(items)]:
        for row, own in zip(rows, peer.score([given[row] for row in rows]), strict=True):
            scores[row] = _completed(own, popularity[row], peer.known, reading.unknown_last)
    if reading.unseen_only:
        for row, items in zip(scores, histories, strict=True):
            row[items] -= np.ptp(row) + 1
    return scores


def _completed(
    own: np.ndarray, popularity: np.ndarray, known: np.ndarray, unknown_last: bool
) -> np.ndarray:
    scores, sure = own.astype(np.float64), own[known]
    if unknown_last:
        scores[~known] = sure.min() - 1
    else:
        places = np.sort(popularity[known]).searchsorted(popularity[~known])
        scores[~known] = np.sort(sure)[(places - 1).clip(0)]
    return scores + _TIE_BREAK * (np.abs(sure).max() or 1) * popularity / (1 + popularity.max())
