"""A file from which an interrupted run goes on."""

from pathlib import Path
from typing import Any

import numpy as np

from pyg_tnsf import migrations
from pyg_tnsf.data.fingerprint import fingerprint
from pyg_tnsf.data.temporal import TemporalData
from pyg_tnsf.evaluation.summary import MEASURING
from pyg_tnsf.models.base import LinkModel
from pyg_tnsf.models.registry import model_name
from pyg_tnsf.training.settings import Settings
from pyg_tnsf.utils import storage
from pyg_tnsf.utils.files import StrPath, destination
from pyg_tnsf.utils.storage import as_saved

# These may differ when a run resumes, because no trained weight depends on them.
_FREE_ON_RESUME = {"prefetch", "device", *MEASURING} - {"visibility"}


class Checkpoint:
    """Holds a trainer's state, what its weights read, and all that decides the run's result."""

    def __init__(self, path: StrPath, resume: bool) -> None:
        if resume and not Path(path).is_file():
            raise ValueError(f"there is no checkpoint to resume from (checkpoint={path or None})")
        if not resume:  # A bad path fails now, not an epoch later.
            storage.check_replaceable(destination(path), "checkpoint")
        self.path, self.resume = path, resume
        self.defaults = migrations.former_defaults(path) if resume else {}

    def read(
        self, events: TemporalData, used: np.ndarray, model: LinkModel, config: dict[str, Any]
    ) -> dict[str, Any] | None:
        """What the run resumes from, if it does. Only a run with the same identity may.

        A setting or an option that the file does not know had the value that is its default now.
        """
        self.identity = {name: config[name] for name in config if name not in _FREE_ON_RESUME}
        self.identity["data"] = data = fingerprint(events)
        if not self.resume:
            return None
        saved = migrations.load(self.path, "checkpoint", events=events, used=used, data=data)
        before = Settings().describe() | saved["identity"]
        before["model_options"] = model.default_options | before["model_options"]
        before, now = map(as_saved, (before, self.identity))
        if changed := [name for name in now if before[name] != now[name]]:
            if "model" in changed:
                raise ValueError(f"{self.path} is from a run with another model, {before['model']}")
            had = ", ".join(f"{name}={before[name]!r}" for name in changed if name != "data")
            hint = f" (it had {had})" if had else ""
            raise ValueError(f"{self.path} is from a run with other {', '.join(changed)}{hint}")
        return saved

    def write(self, inputs: dict[str, Any], trainer: dict[str, Any]) -> None:
        content = {"identity": self.identity, "inputs": inputs, "trainer": trainer}
        storage.save(self.path, "checkpoint", content | {"defaults": self.defaults})


def keep_defaults(model: LinkModel, defaults: dict[str, Any] | None, given: dict[str, Any]) -> None:
    """A run that began under other defaults goes on under those, but for the `given` options."""
    if defaults and defaults["model"] == model_name(model):
        vars(model)["recipe"] = {**model.recipe, **defaults["recipe"]}
        for name, value in defaults["options"].items():
            if given.get(name) is None and model.options[name] == model.default_options[name]:
                setattr(model, name, value)
