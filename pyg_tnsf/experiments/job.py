"""One run of a grid, and its files."""

import json
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import xxhash

from pyg_tnsf.experiments.datasets import DataSet
from pyg_tnsf.experiments.presets import Variant
from pyg_tnsf.tasks.fitting import check_options, fit
from pyg_tnsf.training.objectives import resolve_settings
from pyg_tnsf.training.settings import Settings
from pyg_tnsf.utils import files

_ADDED = (
    "val_from",
    "test_from",
    "screen_features",
    "target",
    "both_directions",
    "rank_k",
    "horizon",
    "exact",
    "epoch_events",
)


class Job:
    """Its files are named for what decides its result, so equal runs of two grids are one."""

    def __init__(self, folder: Path, data: DataSet, variant: Variant, seed: int) -> None:
        self.data = data.with_random_features if variant.random_features else data
        self.variant, self.seed = variant, seed
        self.options: dict[str, Any] = variant.options | {"seed": seed}
        if "rank_candidates" not in self.options:  # These figures stand beside published ones.
            self.options.setdefault("exact", True)
        model, given = check_options(variant.model, self.options)
        settings, defaults = resolve_settings(model, given).describe(), Settings().describe()
        if settings["exact"]:  # As it was spelled before there was a choice, so old runs are found.
            settings |= {"exact": None, "rank_candidates": 25_000}
        options = _without_added(model.options, model.default_options)
        resolved = [self.data.fingerprint, options, _without_added(settings, defaults)]
        plain = json.loads(json.dumps(resolved), parse_float=_whole_as_int)
        digest = xxhash.xxh3_64_hexdigest(json.dumps(plain, sort_keys=True).encode())
        self.key = f"{variant.model}-{digest}"
        self.result = folder / "runs" / f"{self.key}.json"
        self.checkpoint, self.failure = (
            folder / "work" / f"{self.key}.{kind}" for kind in ("safetensors", "failed.txt")
        )

    def __str__(self) -> str:
        labels = self.variant.labels | {"seed": self.seed}
        return " ".join([self.data.name, *(f"{name}={value}" for name, value in labels.items())])

    @property
    def state(self) -> str:
        files = {"finished": self.result, "failed": self.failure, "started": self.checkpoint}
        return next((state for state, file in files.items() if file.exists()), "to do")

    def metrics(self) -> dict[str, Any]:
        try:
            return json.loads(self.result.read_bytes())
        except ValueError as error:
            raise ValueError(
                f"{self.result} is damaged ({error}); delete it to run again"
            ) from None

    @contextmanager
    def claim(self) -> Iterator[bool]:
        """Whether this process has the run. The system drops the lock if the process dies."""
        for file in (self.result, self.checkpoint):
            file.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            try:
                stack.enter_context(files.locked(self.checkpoint, wait=False))
                is_free = True
            except BlockingIOError:
                is_free = False
            yield is_free

    def run(self, progress: bool) -> Exception | None:
        """Trains a claimed run, from its checkpoint if it has one. Returns what stopped it."""
        self.failure.unlink(missing_ok=True)
        try:
            metrics = fit(
                self.data.events,
                self.variant.model,
                checkpoint=self.checkpoint,
                resume=self.checkpoint.exists(),
                progress=progress,
                **self.options,
            ).metrics
        except Exception as error:  # Whatever it is, the other runs are still worth having.
            files.write_text(self.failure, traceback.format_exc())
            return error
        data = metrics["data"] | {"name": self.data.name, "fingerprint": self.data.fingerprint}
        files.write_text(self.result, json.dumps(metrics | {"data": data}, indent=2) + "\n")
        self.checkpoint.unlink(missing_ok=True)
        return None


def _without_added(given: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """What was added later counts only where it is set, so that old runs are found."""
    return {n: v for n, v in given.items() if n not in _ADDED or v != defaults.get(n)}


def _whole_as_int(text: str) -> float:
    return int(value) if (value := float(text)).is_integer() else value
