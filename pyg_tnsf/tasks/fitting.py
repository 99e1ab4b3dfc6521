"""The whole job: from events to a predictor."""

import copy
import datetime
import inspect
import json
import time
from collections.abc import Callable, Iterable
from typing import Any, Literal

import numpy as np
import torch

from pyg_tnsf import __version__
from pyg_tnsf.data.fingerprint import fingerprint
from pyg_tnsf.data.provenance import schema_of
from pyg_tnsf.data.temporal import TemporalData
from pyg_tnsf.evaluation.summary import evaluate
from pyg_tnsf.io.read import read_events
from pyg_tnsf.models.base import ALREADY_TRAINED, LinkModel
from pyg_tnsf.models.registry import DEFAULT_MODEL, create_model
from pyg_tnsf.serving.edge_types import own_types
from pyg_tnsf.serving.incoming import own_times
from pyg_tnsf.serving.learned import Learned
from pyg_tnsf.serving.predictor import Predictor
from pyg_tnsf.serving.record import Record
from pyg_tnsf.training.checkpoint import Checkpoint, keep_defaults
from pyg_tnsf.training.inputs import unrelated_features
from pyg_tnsf.training.loop import OnEpoch, train_to_end
from pyg_tnsf.training.objectives import resolve_settings
from pyg_tnsf.training.run import Run
from pyg_tnsf.training.settings import Settings, plain
from pyg_tnsf.training.target import target_names
from pyg_tnsf.utils.devices import choose_device, own_random_streams
from pyg_tnsf.utils.distributed import ALONE, Team
from pyg_tnsf.utils.files import StrPath
from pyg_tnsf.utils.options import did_you_mean
from pyg_tnsf.utils.torch_defaults import torch_defaults

Time = int | float | str | datetime.date | np.datetime64
#: The arguments of `fit` that are neither settings nor a model's options.
OF_THE_CALL = ("on_epoch", "checkpoint", "resume", "progress", "distributed")


@torch_defaults()
def fit(
    events: Any,
    model: str | LinkModel = DEFAULT_MODEL,
    *,
    target: str | int | Iterable[str | int] | None = None,
    both_directions: bool | None = None,
    val_ratio: float | None = None,
    test_ratio: float | None = None,
    val_from: Time | None = None,
    test_from: Time | None = None,
    hold_out_nodes: float | None = None,
    visibility: Literal["event", "window"] | None = None,
    rank_queries: int | Literal["all"] | None = None,
    rank_candidates: int | None = None,
    rank_k: int | None = None,
    exact: bool | None = None,
    horizon: int | float | str | datetime.timedelta | None = None,
    negatives: str | Callable | None = None,
    num_negatives: int | None = None,
    gamma: float | None = None,
    same_source: bool | Literal["random"] | None = None,
    per_time: bool | None = None,
    loss: str | Callable | None = None,
    shared: bool | None = None,
    correction: bool | None = None,
    temperature: float | None = None,
    calibration: float | None = None,
    past_share: float | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    epoch_events: int | None = None,
    patience: int | None = None,
    stop_on: Literal["all", "rnd", "mrr"] | None = None,
    batch_size: int | None = None,
    shuffle: bool | None = None,
    lr: float | None = None,
    weight_decay: float | None = None,
    schedule: Literal["constant", "one_cycle"] | None = None,
    average: float | None = None,
    seed: int | None = None,
    device: str | torch.device | None = None,
    prefetch: bool | None = None,
    on_epoch: OnEpoch | None = None,
    checkpoint: StrPath | None = None,
    resume: bool = False,
    progress: bool = True,
    distributed: bool = True,
    **model_options: Any,
) -> Predictor:
    """Trains and evaluates a model, and returns a predictor that has observed the whole log.

    A setting that is left as None comes from the model's `recipe`, or else has the default given
    here. A setting that could have no effect is refused.

    Args:
        events: What `read_events` returns, or anything that it reads without options, such as
            a PyG `TemporalData`.
        model: A name, or an untrained `LinkModel`, of which a copy is trained.
        target: On a log with types, the type or types to predict. All events are history, and only
            these are trained on, measured and counted in the ratios. By default, all types.
        both_directions: Ask each event from its destination too, as knowledge graphs do. Each type
            gains an inverse type. It needs a directed log with one id space (False).
        val_ratio: The share of the events that choose the epoch, 0.15 by default. With 0 the last
            epoch is kept, and with `test_ratio=0` too the model trains on everything.
        test_ratio: The share of the events, at the end, that give the test figures (0.15).
        val_from: The first time of the validation split, in the log's own terms, in place of
            `val_ratio`. Given alone, it leaves half of the later events to the test split.
        test_from: The first time of the test split, in place of `test_ratio`.
        hold_out_nodes: A share of the nodes to hide from training, so that they are new (0).
        visibility: What a measured event may see: all earlier events (`"event"`, the default), or
            only those before its window of 200 (`"window"`).
        rank_queries: How many events of each split are ranked: a number, `"all"`, or 0 for no
            ranking. By default, as many as the model can rank quickly.
        rank_candidates: Rank among a random sample of this many destinations, as some papers do.
        rank_k: The length of the lists that NDCG and recall measure (10).
        exact: Rank among all destinations, as published tables do. By default, ranking measures
            what `top_k` would serve, and with False it always uses a shortlist.
        horizon: Also measure lists that are made once and then used for this long, such as `"7D"`,
            or a number in the log's own unit.
        negatives: `"hybrid"` (the default), `"walk"`, `"random"`, `"ens"`, `"curnm"`, or a function
            that builds a `NegativeSampler` from the training events.
        num_negatives: How many negatives each event meets (1).
        gamma: The share of hybrid negatives that are random. The rest are past pairs.
        same_source: Which hybrid negatives keep the event's source: all, none, or the `"random"`
            ones, which is the default.
        per_time: Draw hybrid negatives for each timestamp apart, in place of each batch.
        loss: `"softmax"` (the default), `"bce"`, a subclass of `Objective`, or a function
            `loss(pos, neg, mask)` that returns one number. `pos` has the events' scores `[B]`,
            `neg` their negatives' `[B, K]`, and `mask` is False where there is no negative.
        shared: Let the softmax set each event against the whole batch's negatives (True).
        correction: Correct the softmax for how often each candidate is drawn (False).
        temperature: Divides the scores in the softmax (1).
        calibration: The weight of a term that makes different sources' scores comparable (0).
        past_share: The share of that term's weight that is on other sources' past pairs.
        epochs: The most passes over the training events (50).
        steps: The most batches, rounded up to whole epochs. A recipe's limit does not apply if
            you give `epochs`.
        epoch_events: The most events that an epoch trains on. Half are the latest, and half are
            drawn afresh from the others. A recipe's limit does not apply if you give `epochs`.
        patience: Stop after this many epochs without a better validation score (20).
        stop_on: The validation score. `"rnd"` is AP against random negatives, `"mrr"` is the mean
            reciprocal rank, and `"all"`, the default, is the mean of MRR and of the kinds of AP
            that say something about the log.
        batch_size: The events in a batch, and in a step of a model's memory (200).
        shuffle: Deal the batches' events at random. Only for models without memory or neighbours.
        lr: The learning rate of AdamW (0.001).
        weight_decay: The weight decay of AdamW (0).
        schedule: A `"constant"` learning rate, or `"one_cycle"`: a warm-up, then a cosine to zero.
        average: Validate and keep a running mean of the weights, over this share of the run (0).
        seed: Fixes the result (0). The caller's own random streams are left as they were.
        device: `"cpu"`, `"cuda"` or `"cuda:N"`. By default, a GPU if there is one.
        prefetch: Prepare batches on a thread. It changes no result, and is on where it is faster.
        on_epoch: Called after each epoch with its number, from 1, and a dict of its `loss`,
            `seconds`, validation `score` and validation measures. A true result ends the run.
        checkpoint: A file to which the run is saved after each epoch.
        resume: Continue from `checkpoint`, to the result that the run would have had.
        progress: Show progress on standard error.
        distributed: Share the run among the processes of `torch.distributed`'s default group, if
            there is one. All must make the same call, and each gets the same predictor. The first
            one's `on_epoch`, `checkpoint`, `resume` and `progress` count.
        **model_options: With a model's name, the options of its class, such as `dim`.
    """
    settings = {name: value for name, value in locals().items() if name in Settings.names()}
    for name in ("val_from", "test_from"):
        if schema_of(settings[name]):  # An entry of a read log's `t`.
            settings[name] = own_times(settings[name])[0]
    model, given = check_options(model, settings | model_options)
    if on_epoch is not None and not callable(on_epoch):
        raise ValueError(f"on_epoch must be a function of (epoch, figures), not {on_epoch!r}")
    team = Team.current() if distributed else ALONE
    file = team.first(
        lambda: Checkpoint(checkpoint or "", resume) if checkpoint or resume else None
    )
    keep_defaults(model, team.first(lambda: file.defaults if file else None), model_options)
    events = read_events(events)

    def read_checkpoint(used: np.ndarray, config: dict[str, Any]) -> dict[str, Any] | None:
        if team.size > 1:
            same = {name: config[name] for name in config if name not in ("prefetch", "device")}
            team.require_same(same | {"data": fingerprint(events)})
        return team.first(lambda: file.read(events, used, model, config) if file else None)

    with own_random_streams(choose_device(resolve_settings(model, given).device)):
        run = Run.prepare(events, model, given, read_checkpoint)
        started = time.perf_counter()
        curves, best_epoch = _train(run, team, file, on_epoch, progress)
    fit_seconds = time.perf_counter() - started

    stream, trained = run.stream.on(run.stream.log), run.trained_nodes
    sizes = {"train": len(run.train.targets())}
    sizes |= {name: len(stream.log.targets(start, end)) for name, start, end in run.measured}
    metrics = {
        "test": None,
        "val": None,
        **evaluate(stream, run.measured, trained, run.schema, run.settings.measuring, team=team),
        "events": {
            name: sizes.get(name, 0) // stream.log.entries_per_event
            for name in ("train", "test", "val")
        },
        "best_epoch": best_epoch,
        "train_seconds": [epoch.pop("seconds") for epoch in curves],
        "fit_seconds": fit_seconds,
        "curves": curves,
        "config": run.config | {"device": str(stream.device), "processes": team.size},
        "data": _describe_data(events, run),
        "version": __version__,
    }
    learned = Learned(run.ledger.t[run.splits["train"].end - 1].item(), [], len(trained))
    return Predictor(Record(run.schema, run.ledger, trained, learned), stream, metrics)


def check_options(
    model: str | LinkModel, options: dict[str, Any]
) -> tuple[LinkModel, dict[str, Any]]:
    """A new model with its own options, and the settings among the rest. It needs no data."""
    options = options | {"target": own_types(options.get("target"))}
    options = {name: plain(value) for name, value in options.items() if value is not None}
    given = {name: options.pop(name) for name in Settings.names() & options.keys()}
    if "target" in given:
        given["target"] = target_names(given["target"])
    if reading := options.keys() & inspect.signature(read_events).parameters.keys():
        raise ValueError(f"{min(reading)} is an option of read_events, whose result fit takes")
    model = _own_model(model, options)
    try:
        json.dumps(model.options)
    except TypeError as error:
        raise ValueError(f"a model's options are saved as JSON, but {error}") from None
    choose_device(resolve_settings(model, given).device)
    return model, given


def _train(
    run: Run, team: Team, checkpoint: Checkpoint | None, on_epoch: OnEpoch | None, show: bool
) -> tuple[list[dict[str, Any]], int | None]:
    """The learning curves, and the epoch that was kept."""
    if not list(run.stream.model.parameters()):
        return [], None
    trainer = run.trainer(team)

    def after_epoch(epoch: int, figures: dict[str, Any]) -> Any:
        if checkpoint:
            checkpoint.write(run.inputs, trainer.state_dict())
        return on_epoch and on_epoch(epoch, figures)

    train_to_end(trainer, show, after_epoch)
    return trainer.curves, trainer.best_epoch


def _describe_data(events: TemporalData, run: Run) -> dict[str, Any]:
    schema, t = run.schema, run.ledger.t
    starts = {name: schema.plain_time(t[split.start]) for name, split in run.splits.items()}
    return {
        "name": schema.origin.name,
        "events": len(t),
        "nodes": len(schema.nodes),
        "undirected": schema.origin.undirected,
        "types": list(schema.types.names),
        "first_time": starts["train"],
        "val_from": starts.get("val"),
        "test_from": starts.get("test"),
        "last_time": schema.plain_time(t[-1]),
        "checksum": fingerprint(events),
        "unrelated_features": unrelated_features(schema, run.stream.log.profile),
    }


def _own_model(model: str | LinkModel, options: dict[str, Any]) -> LinkModel:
    known = [*Settings.names(), *OF_THE_CALL]
    if isinstance(model, str):
        return create_model(model, options, known)
    if isinstance(model, Predictor) or getattr(model, "is_trained", False):
        raise ValueError(ALREADY_TRAINED)
    if not isinstance(model, LinkModel):
        raise ValueError(f"model must be a name or a LinkModel object, not {model!r}")
    for name in options:
        hint = "" if name in model.options else did_you_mean(name, known)
        raise ValueError(f"{name} is not a setting{hint or '; a model object has its own options'}")
    return copy.deepcopy(model)
