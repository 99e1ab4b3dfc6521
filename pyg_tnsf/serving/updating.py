"""Training on from a predictor's weights. All of it works on copies."""

import dataclasses
import time
from typing import Any, NamedTuple

import numpy as np

from pyg_tnsf.engine.batches import Recent
from pyg_tnsf.engine.stream import Stream
from pyg_tnsf.evaluation.summary import MEASURING, evaluate
from pyg_tnsf.evaluation.task import Split
from pyg_tnsf.history.log import Log
from pyg_tnsf.models.base import LinkModel
from pyg_tnsf.models.registry import MODELS
from pyg_tnsf.nn.id_table import IDTable
from pyg_tnsf.serving.edge_types import count_targets, num_trained_types
from pyg_tnsf.serving.forgetting import renumbered
from pyg_tnsf.serving.live import LiveStream
from pyg_tnsf.serving.record import Record
from pyg_tnsf.training.loop import train_to_end
from pyg_tnsf.training.objectives import choose_objective, resolve_settings
from pyg_tnsf.training.settings import CHOICES, OF_TRAINING, Settings, plain
from pyg_tnsf.training.sizes import check_batch_size
from pyg_tnsf.training.trainer import Trainer
from pyg_tnsf.utils.devices import own_random_streams, seed_streams
from pyg_tnsf.utils.options import check_count, did_you_mean
from pyg_tnsf.utils.torch_defaults import torch_defaults

_SETTINGS = (*OF_TRAINING, *MEASURING, "epochs", "shuffle", "seed", "prefetch")
# A short run from good weights: a lower rate, and no validation to choose an epoch on.
_DEFAULTS = {"epochs": 1, "schedule": "one_cycle", "average": 0.0}
_RATE_SHARE = 0.2  # of the rate that `fit` had
_FEWEST_OLDER_BATCHES = 40
_RANKING_SHARE = 0.02  # of the pairs that `fit` may rank


class Update(NamedTuple):
    record: Record
    live: LiveStream


def choose_settings(stream: Stream, config: dict[str, Any], given: dict[str, Any]) -> Settings:
    """The caller's settings, over those that suit an update, over those of the run's `config`."""
    given = {name: plain(value) for name, value in given.items() if value is not None}
    for name in given.keys() - {*_SETTINGS}:
        if name in config or name in config["model_options"]:
            raise ValueError(f"{name} does not apply to update: it stays as it was in fit")
        hint = did_you_mean(name, [*_SETTINGS, "older", "progress"])
        raise ValueError(f"{name} is not a setting of update{hint}")
    for name in ("negatives", "loss"):
        if name not in given and config[name] not in CHOICES[name]:
            raise ValueError(
                f"this model was trained with your own {name}, {config[name]}, of which a "
                f"predictor keeps only the name. Give it again as update({name}=...), or name a "
                f"built-in one: {', '.join(CHOICES[name])}"
            )
    model = stream.model
    known = {name: config[name] for name in _SETTINGS if config.get(name) is not None}
    known |= _DEFAULTS | {"lr": _RATE_SHARE * config["lr"], "batch_size": stream.step_size}
    if known.get("rank_queries"):
        del known["rank_queries"]  # The sample is the smaller one, whatever the run's was.
    if given.keys() & {"exact", "rank_candidates"}:
        known |= {"exact": None, "rank_candidates": None}
    if given.get("rank_queries") == 0:
        known["horizon"] = None
    elif "horizon" in given:
        known["rank_queries"] = None
    chosen = Settings.for_model(model, known | given)
    if any(chosen.describe()[name] != config[name] for name in ("negatives", "loss")):
        known |= choose_objective(chosen).defaults()
    settings = resolve_settings(model, known | given)
    choose_objective(settings).check(settings, given)
    settings.check_applies(model, stream.needs, given)
    return dataclasses.replace(settings, device=str(stream.device))


@torch_defaults()
def update(
    record: Record,
    stream: Stream,
    config: dict[str, Any],
    given: dict[str, Any],
    older: int | None,
    show: bool,
) -> tuple[dict[str, Any], Update | None]:
    """The figures, and the predictor's new parts unless there is nothing to learn."""
    started, has_weights = time.perf_counter(), bool(list(stream.model.parameters()))
    settings, t = choose_settings(stream, config, given), record.ledger.t
    if older is not None:
        check_count("older", older, least=0)
        if not has_weights:
            raise ValueError("older does not apply: this model has nothing to train")
    first_new, first_held_out = record.learned.first_new(t), record.learned.first_held_out(t)
    profile = stream.log.profile
    num_new, num_held_out = (
        count_targets(record.ledger, profile, i) for i in (first_new, first_held_out)
    )
    if older is None:
        older = max(num_new, _FEWEST_OLDER_BATCHES * settings.batch_size)
    figures: dict[str, Any] = {
        "test": None,
        "baselines": None,
        "baselines_split": None,
        "visibility": settings.visibility,
        "events": {"new": num_new, "older": 0, "test": num_held_out},
        "loss": [],
        "seconds": 0.0,
        "config": {"model": config["model"]}
        | {name: value for name, value in settings.describe().items() if name in _SETTINGS},
    }
    if not num_new:
        return figures, None

    record = _in_order_of_keys(record, num_trained_types(profile))
    stream = stream.fork(log := Log.of(record.ledger, profile))
    size, trained = log.entries_per_event, record.trained
    check_batch_size(settings, stream.model, stream.needs, len(log))
    with own_random_streams(stream.device):
        # Each update draws afresh, and the same one draws the same.
        seed = int(np.random.default_rng([settings.seed, len(t)]).integers(2**62))
        seed_streams(seed, stream.device)
        if num_held_out:
            split = Split("test", first_held_out * size, len(log))
            how = record.schema, settings.measuring
            figures |= evaluate(stream, [split], trained, *how, _RANKING_SHARE)
        recent, touched = Recent(first_new * size, int(older) * size), np.arange(len(log))
        if has_weights:
            settings = dataclasses.replace(settings, seed=seed)
            figures["loss"], touched = _train(stream, settings, recent, show)
            figures["events"]["older"] = int((touched < recent.start).sum()) // size
        live = _ready(record, stream)

    trained = trained.copy()
    trained[log.src[touched]] = trained[log.dst[touched]] = True
    pinned = len(trained) if _may_learn_per_node(stream.model) else record.learned.pinned
    record.trained, record.learned = trained, record.learned.up_to(t[-1].item(), pinned)
    figures["seconds"] = time.perf_counter() - started
    return figures, Update(record, live)


def _in_order_of_keys(record: Record, fixed_types: int) -> Record:
    """Negatives are drawn by index, so the order in which nodes arrived must not show in it."""
    keys, fixed = record.ledger.keys, record.num_fixed
    order = np.r_[:fixed, fixed + np.argsort(keys[fixed:], kind="stable")]
    return renumbered(record, order, fixed_types)


def _train(
    stream: Stream, settings: Settings, recent: Recent, show: bool
) -> tuple[list[float], np.ndarray]:
    """Each epoch's loss, and the entries of the log that were trained on."""
    for module in stream.model.modules():
        if isinstance(module, IDTable):  # Now, since a mean of the weights cannot follow a growth.
            module.grow(stream.log.num_nodes)
    trainer = Trainer(stream, stream.log, None, settings, recent=recent)
    train_to_end(trainer, show)
    stream.model.zero_grad()
    touched = [events for e in range(settings.epochs) for events in trainer.batches.events(e)]
    return [epoch["loss"] for epoch in trainer.curves], np.concatenate(touched)


def _ready(record: Record, stream: Stream) -> LiveStream:
    """With its memory built by the new weights, and known to answer."""
    live, log = LiveStream(record.ledger, stream.on(stream.log)), stream.log
    live.settle()
    last = slice(-1, None)
    score = live.score(
        log.src[last], log.dst[last, None], log.t[last], log.edge_type[last], log.src[:0]
    )
    if not np.isfinite(score).all():
        raise FloatingPointError("the new weights give scores that are not finite; try a lower lr")
    return live


def _may_learn_per_node(model: LinkModel) -> bool:
    """Of a user's own model there is no telling."""
    is_built_in = type(model) in MODELS.values()
    return not is_built_in or any(isinstance(module, IDTable) for module in model.modules())
