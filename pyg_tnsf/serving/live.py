"""A stream that is read and extended while it runs."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from pyg_tnsf.history.arrays import with_room
from pyg_tnsf.history.queries import Queries
from pyg_tnsf.loader.inputs import Inputs
from pyg_tnsf.loader.lookup import Lookup, chunk_size
from pyg_tnsf.models.stream import Stream


class LiveStream:
    """Answers queries from the log's last time on, in node indices and on the model's clock.

    A query sees either every event, or all but those of the last timestamp. Each of the two has
    a lookup of its own, so that neither ever has to go back.
    """

    def __init__(self, stream: Stream) -> None:
        self.stream, self.log = stream, stream.log
        stream.model.eval()
        self._after_last = Lookup(self.log, stream.needs)
        self._at_last = Lookup(self.log, stream.needs)
        self._chunk = chunk_size(stream.needs, self.log.profile.msg_dim)
        self._is_destination = np.zeros(0, bool)
        self._destinations: np.ndarray | None = None
        self._absorb(self.log.dst)

    def append(
        self,
        src: np.ndarray,
        dst: np.ndarray,
        t: np.ndarray,
        msg: np.ndarray,
        fresh_keys: np.ndarray,
    ) -> None:
        self.log.append(src, dst, t, msg)
        self.log.add_keys(fresh_keys)
        self._absorb(dst)

    def _absorb(self, dst: np.ndarray) -> None:
        """Does now what the next read would have to do."""
        self._is_destination = with_room(self._is_destination, self.log.num_nodes)
        if not self._is_destination[dst].all():
            self._is_destination[dst], self._destinations = True, None
        self._after_last.catch_up()
        self.settle()

    def settle(self) -> None:
        """Puts memory at the last step that no further event can change."""
        if self.stream.model.has_memory:
            self.stream.seek(int(self.log.visible(self.log.t[-1])))

    @property
    def destinations(self) -> np.ndarray:
        if self._destinations is None:
            self._destinations = np.flatnonzero(self._is_destination)
        return self._destinations

    def score(
        self, src: np.ndarray, dst: np.ndarray, t: np.ndarray, fresh_keys: np.ndarray
    ) -> np.ndarray:
        """Scores `[Q, C]` of each source against its row of `dst`."""
        scores = np.empty(dst.shape)
        for rows, columns, values in self._answers(self.stream.score, src, dst, t, fresh_keys):
            scores[rows, columns] = values
        return scores

    def embed(self, node: np.ndarray, t: np.ndarray, fresh_keys: np.ndarray) -> np.ndarray:
        answers = list(self._answers(self.stream.embed, node, node[:, None], t, fresh_keys))
        order = np.concatenate([rows for rows, _, _ in answers]).argsort()
        return np.concatenate([values for _, _, values in answers])[order]

    def _answers(
        self,
        read: Callable[[Inputs], Tensor],
        src: np.ndarray,
        dst: np.ndarray,
        t: np.ndarray,
        fresh_keys: np.ndarray,
    ) -> Iterator[tuple[np.ndarray, slice, np.ndarray]]:
        order = np.argsort(t, kind="stable")
        visible = self.log.visible(t)
        at_last = int(np.count_nonzero(visible < len(self.log)))
        height = max(self._chunk // dst.shape[1], 1)
        for lookup, group in (
            (self._at_last, order[:at_last]),
            (self._after_last, order[at_last:]),
        ):
            for start in range(0, len(group), height):
                rows = group[start : start + height]
                for first in range(0, dst.shape[1], self._chunk):
                    columns = slice(first, first + self._chunk)
                    queries = Queries(src[rows, None], dst[rows, columns], t[rows], visible[rows])
                    with torch.no_grad():
                        values = read(lookup(queries, fresh_keys)).numpy(force=True)
                    yield rows, columns, values
