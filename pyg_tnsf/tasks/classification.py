"""Dynamic node classification: each event's label, from its source's embedding just before it."""

import copy
import itertools
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from pyg_tnsf.data.feature_matrix import FeatureMatrix
from pyg_tnsf.data.temporal import TemporalData
from pyg_tnsf.engine.scorer import Scorer
from pyg_tnsf.engine.stream import Stream
from pyg_tnsf.history.queries import Queries
from pyg_tnsf.io.read import read_events
from pyg_tnsf.models.base import LinkModel
from pyg_tnsf.models.registry import DEFAULT_MODEL
from pyg_tnsf.serving.predictor import Predictor
from pyg_tnsf.tasks.classifier import Classifier
from pyg_tnsf.tasks.fitting import OF_THE_CALL, check_options, fit
from pyg_tnsf.training.run import Run
from pyg_tnsf.training.settings import Settings
from pyg_tnsf.training.splitting import split_log
from pyg_tnsf.utils.devices import choose_device, own_random_streams, seed_streams
from pyg_tnsf.utils.torch_defaults import torch_defaults

_CPU = torch.device("cpu")  # where the classifier trains


@torch_defaults()
def classify(
    events: Any,
    model: str | LinkModel | Predictor = DEFAULT_MODEL,
    *,
    progress: bool = True,
    **options: Any,
) -> dict[str, Any]:
    """Freezes a link model, trains an MLP on its embeddings, and reports one AUC per split.

    Args:
        events: A log with a label `y` for each event, in any form that `fit` takes.
        model: What `fit` takes, or a predictor that was trained on these very events. That one
            is left as it was, and its splits are used.
        progress: Show the link model's training on standard error.
        **options: Those of `fit`. With a predictor, only `seed`, which is by default its own.
    """
    options = {name: value for name, value in options.items() if value is not None}
    if isinstance(model, Predictor) and (unused := options.keys() - {"seed"}):
        raise ValueError(f"{min(unused)} does not apply: the predictor is already trained")
    events = read_events(events)
    classes, labels = _labels(events)

    # Seeding leaves the caller's own random streams as they were.
    with own_random_streams(_CPU):
        if isinstance(model, Predictor):
            seed = Settings(seed=options.get("seed", model.metrics["config"]["seed"])).seed
        else:
            seed = _rehearse(events, model, options, classes, labels).seed
            model = fit(events, model, progress=progress, **options)
        stream, splits = _frozen(model, events)
        _check_classes(classes, labels, splits)
        # The embeddings wait in a file, since they can be far larger than the log.
        with tempfile.TemporaryFile() as file:
            file.writelines(chunk.tobytes() for chunk in source_embeddings(stream, events))
            file.flush()
            rows = np.asarray(np.memmap(file, np.float32)).reshape(len(labels), -1)
            seed_streams(seed, _CPU)
            classifier = Classifier(rows, labels, splits["train"])
            curve = classifier.fit(splits["val"])
            figures = {
                name: {
                    "auc": classifier.auc(split),
                    "events": len(split),
                    "class_counts": _counts(classes, labels, split).tolist(),
                }
                for name, split in splits.items()
            }
    return {
        **dict.fromkeys(("train", "val", "test")),
        **figures,
        "classes": classes,
        "visibility": "event",
        "seed": seed,
        "best_epoch": int(np.argmax(curve)) + 1,
        "curve": curve,
        "link": copy.deepcopy(model.metrics),
    }


def source_embeddings(stream: Stream, events: TemporalData) -> Iterator[np.ndarray]:
    """In chunks, each event's source as seen from the events strictly before its time."""
    src, t = events.src.numpy()[:, None], stream.log.profile.model_time(events.t.numpy())
    for embedded in Scorer(stream).embeddings(Queries(src, src, t, stream.log.visible(t))):
        if not np.isfinite(embedded).all():
            raise FloatingPointError("the model gave an embedding that is not finite")
        yield embedded


def _rehearse(
    events: TemporalData,
    model: str | LinkModel,
    options: dict[str, Any],
    classes: list[Any],
    labels: np.ndarray,
) -> Settings:
    """Meets, on an untrained model, the errors that would otherwise follow its training."""
    own = {name: value for name, value in options.items() if name not in OF_THE_CALL}
    model, given = check_options(model, own)
    with own_random_streams(choose_device(given.get("device"))):
        run = Run.prepare(events, model, given)
    sizes = {name: split.end - split.start for name, split in run.splits.items()}
    _check_classes(classes, labels, _ranges(len(events), sizes))
    next(source_embeddings(run.stream, events))
    return run.settings


def _frozen(predictor: Predictor, events: TemporalData) -> tuple[Stream, dict[str, range]]:
    """A copy of the predictor's model at the start of these events, and its splits."""
    refusal, count = "the predictor was not trained on these events", predictor.num_events
    if count != len(events):
        raise ValueError(f"{refusal}: it has observed {count:,}, and they are {len(events):,}")
    ledger, keys = predictor.ledger, events.schema.nodes.keys()
    parts = {
        "sources": (ledger.keys[ledger.src], keys[events.src.numpy()]),
        "destinations": (ledger.keys[ledger.dst], keys[events.dst.numpy()]),
        "times": (ledger.t, events.t.numpy()),
    }
    if predictor.schema.types:
        given = events.schema.types
        names = given.decode(events.edge_type) if given else ledger.t[:0]
        parts["types"] = predictor.schema.types.decode(ledger.edge_type), names
    for name, (known, theirs) in parts.items():
        if not np.array_equal(known, theirs):
            raise ValueError(f"{refusal}: their {name} differ")
    schema = predictor.schema
    for name, known, key, features in (
        ("edge", ledger.features.whole(), "msg", schema.features),
        ("node", ledger.x, "x", schema.node_features),
    ):
        if not FeatureMatrix.of_log(events, key).matches(known, features):
            raise ValueError(f"{refusal}: their {name} features differ")
    sizes, config = predictor.metrics["events"], predictor.metrics["config"]
    cuts = {name: config.get(name) for name in ("val_ratio", "test_ratio", "val_from", "test_from")}
    if (data := predictor.metrics["data"]) is None:  # Then the splits themselves have to tell.
        splits = split_log(events.t.numpy(), events.schema.clock, Settings(**cuts), ())
        is_whole = all(split.end - split.start == sizes[split.name] for split in splits[1:])
    else:
        is_whole = data["events"] == count
    if not is_whole:
        raise ValueError(f"{refusal}: it observed some of them after its training")
    if config.get("target"):  # Its sizes count the target alone, and labels are of all events.
        times = {name: data[f"{name}_from"] for name in ("val", "test") if sizes[name]}
        starts = [ledger.t.searchsorted(schema.encode_times(time)[0]) for time in times.values()]
        sizes = dict(zip(times, np.diff([*starts, count]).tolist(), strict=True))
    ranges = _ranges(count, sizes)
    if predictor.num_learned > len(ranges["train"]):
        raise ValueError(
            "an update has trained the predictor on its validation and test splits, so they are no "
            "longer held out. Give the predictor as fit returned it"
        )
    return predictor.replay(), ranges


def _ranges(count: int, sizes: dict[str, int]) -> dict[str, range]:
    """The splits' events, from the sizes of the validation and test splits."""
    if not sizes.get("val"):
        raise ValueError("the classifier chooses its epoch on validation, so val_ratio cannot be 0")
    test_start = count - sizes.get("test", 0)
    cuts = 0, test_start - sizes["val"], test_start, count
    ranges = itertools.starmap(range, itertools.pairwise(cuts))
    return {name: part for name, part in zip(("train", "val", "test"), ranges, strict=True) if part}


def _labels(events: TemporalData) -> tuple[list[Any], np.ndarray]:
    """The classes as the user names them, and each event's place among them."""
    if "y" not in events:
        raise ValueError("the events have no labels; name their column as label (--label)")
    y = events.y.numpy(force=True).reshape(len(events), -1)
    if y.shape[1] != 1:
        raise ValueError(f"each event needs one label, but y has {y.shape[1]} columns")
    if missing := int((y != y).sum()):
        raise ValueError(f"{missing:,} events have no label: y is NaN")
    values, labels = np.unique(y[:, 0], return_inverse=True)
    if len(fractions := values[~np.isfinite(values) | (values != values.round())]):
        raise ValueError(f"labels must be classes, but some are numbers such as {fractions[0]:g}")
    names = events.schema.origin.classes
    if names and values[0] >= 0 and values[-1] < len(names):
        return [names[int(value)] for value in values], labels
    return list(map(int, values)), labels


def _counts(classes: list[Any], labels: np.ndarray, split: range) -> np.ndarray:
    return np.bincount(labels[split.start : split.stop], minlength=len(classes))


def _check_classes(classes: list[Any], labels: np.ndarray, splits: dict[str, range]) -> None:
    for name, split in splits.items():
        counts = _counts(classes, labels, split)
        if counts.max() == len(split):
            raise ValueError(
                f"the {name} split has one class: all {len(split):,} of its events are labelled "
                f"{classes[counts.argmax()]!r}, and an AUC needs two. Check the labels, or move "
                "the splits with val_ratio and test_ratio"
            )
        if name == "train" and not counts.all():
            raise ValueError(
                f"the class {classes[counts.argmin()]!r} is not in the train split, so it cannot "
                "be learned"
            )
