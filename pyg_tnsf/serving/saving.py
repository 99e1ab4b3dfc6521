"""What a predictor's file holds."""

import copy
from typing import Any

import torch

from pyg_tnsf.data.schema import Schema
from pyg_tnsf.engine.stream import Stream
from pyg_tnsf.history.ledger import EventRows, Ledger
from pyg_tnsf.history.log import Log
from pyg_tnsf.history.profile import Profile
from pyg_tnsf.models.base import LinkModel
from pyg_tnsf.models.registry import MODELS, create_model, model_name
from pyg_tnsf.serving.learned import Learned
from pyg_tnsf.serving.record import Record
from pyg_tnsf.utils.storage import as_saved
from pyg_tnsf.utils.torch_defaults import torch_defaults


def pack(record: Record, stream: Stream) -> dict[str, Any]:
    """The model, its memory and its events. Statistics are left out: the events give them back."""
    ledger = record.ledger
    stream.rewind(stream.earliest)  # So that, once loaded, it has the same way back.
    events = ledger.whole()._asdict()
    nodes = {"keys": ledger.keys, "x": ledger.x, "trained": record.trained}
    return {
        "model": {
            "name": model_name(stream.model),
            "options": stream.model.options,
            "state": dict(stream.model.state_dict()),
            "step_size": stream.step_size,
            "position": stream.position,
        },
        "profile": stream.describe_inputs(),
        "events": {name: torch.from_numpy(a) for name, a in events.items() if a is not None},
        "nodes": {name: torch.from_numpy(array) for name, array in nodes.items()},
        "schema": record.describe_schema(),
        "learned": record.learned._asdict(),
    }


@torch_defaults()
def unpack(
    saved: dict[str, Any], model: LinkModel | None, device: torch.device
) -> tuple[Record, Stream]:
    stored, schema = saved["model"], Schema.from_dict(saved["schema"])
    model = _new_model(stored["name"], stored["options"], model)
    events = EventRows(**{name: column.numpy() for name, column in saved["events"].items()})
    keys, x, trained = (saved["nodes"][name].numpy() for name in ("keys", "x", "trained"))
    ledger = Ledger(events, keys, x, schema.origin.undirected)
    log = Log.of(ledger, Profile.from_dict(saved["profile"]))
    with torch.random.fork_rng([]):
        needs = model.setup(log.profile)
    try:
        model.load_state_dict(stored["state"])
    except RuntimeError as error:
        raise ValueError(f"the file's {stored['name']} does not fit this model: {error}") from error
    stream = Stream(model.to(device), needs, log, stored["step_size"], device)
    stream.position = stored["position"]
    if not stream.position:
        model.reset_state()
    return Record(schema, ledger, trained, Learned(**saved["learned"])), stream


def _new_model(name: str, options: dict[str, Any], like: LinkModel | None) -> LinkModel:
    if like is not None:
        if not isinstance(like, LinkModel):
            raise ValueError(f"model must be a LinkModel object of your own class, not {like!r}")
        if as_saved(like.options) != as_saved(like.default_options | options):
            raise ValueError(f"the file's model has the options {options}, not {like.options}")
        return copy.deepcopy(like)
    if name not in MODELS:
        raise ValueError(
            f"the file holds a {name}, which is not built in. Loading imports no code, "
            "so pass an object of that class: Predictor.load(path, model=...)"
        )
    return create_model(name, options)
