"""The Temporal Graph Benchmark's protocol: given splits, and given candidates for each event."""

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch_geometric.data import TemporalData

from pyg_tnsf.data.cells import as_array
from pyg_tnsf.evaluation.candidate_lists import CandidateLists
from pyg_tnsf.evaluation.pool import sample
from pyg_tnsf.evaluation.task import SEED, Split
from pyg_tnsf.io.read import read_events
from pyg_tnsf.models.base import LinkModel
from pyg_tnsf.models.registry import DEFAULT_MODEL
from pyg_tnsf.serving.predictor import Predictor
from pyg_tnsf.tasks.fitting import fit
from pyg_tnsf.tasks.lists import Listed, rank_listed
from pyg_tnsf.training.settings import Settings
from pyg_tnsf.training.target import target_names
from pyg_tnsf.utils.distributed import ALONE, Team
from pyg_tnsf.utils.options import check_count

_MASKS = ("train_mask", "val_mask", "test_mask")
_MEMBERS = ("get_TemporalData", *_MASKS, "negative_sampler", "load_val_ns", "load_test_ns")
# Most tkgl data sets store only what to leave out, and make a list of all other nodes when asked.
_QUERY_BATCH, _HELD_IDS = 32, 1 << 26


def fit_tgb(
    dataset: Any,
    model: str | LinkModel = DEFAULT_MODEL,
    *,
    visibility: str = "window",
    list_queries: int | None = None,
    distributed: bool = True,
    **options: Any,
) -> Predictor:
    """`fit` on a TGB data set's own splits, then `rank_lists` on its own candidates.

    The predictor's `metrics["tgb"]` has the figures under `"val"` and `"test"`.

    Args:
        dataset: A `PyGLinkPropPredDataset` of `py-tgb`, or an object with the same members. It
            may be of the kinds `tgbl`, `tkgl` and `thgl`.
        visibility: `"window"` is the rule of TGB's examples.
        list_queries: Rank only a seeded sample of this many events of each split among their
            lists. By default all are ranked, as TGB's leaderboards require.
        **options: As for `fit`, less those that would change the splits.
    """
    for name in ("val_ratio", "test_ratio", "val_from", "test_from", "hold_out_nodes"):
        if options.pop(name, None) is not None:
            raise ValueError(f"{name} does not apply: the data set's masks give the splits")
    Settings(visibility=visibility)
    if list_queries is not None:
        check_count("list_queries", list_queries, 1)
    if missing := [name for name in _MEMBERS if not hasattr(dataset, name)]:
        raise ValueError(f"this is not a PyGLinkPropPredDataset: it has no {missing[0]}")
    data = _with_features(dataset)
    events = read_events(data)
    order = np.argsort(as_array(data.t), kind="stable")
    splits = _masked_splits(dataset, order, events.t.numpy())
    is_asked = np.ones(len(order), bool)
    if (target := options.get("target")) is not None:
        chosen = events.schema.types.encode(target_names(target), "target")
        is_asked = np.isin(events.edge_type, chosen)

    # Read first, so that a bad list costs no training.
    nodes, listed = copy.deepcopy(events.schema.nodes), {}
    for split in splits:
        getattr(dataset, f"load_{split.name}_ns")()
        rows = split.start + np.flatnonzero(is_asked[split.start : split.end])
        rows = rows[sample(len(rows), list_queries or len(rows), SEED)]
        ask = partial(_ask, dataset.negative_sampler, data, order[rows], split.name)
        listed[split] = Listed(rows, CandidateLists(ask, nodes, _HELD_IDS))

    options |= {f"{split.name}_from": events.t[split.start].item() for split in splits}
    options["visibility"] = visibility
    predictor = fit(events, model, distributed=distributed, **options)
    team = Team.current() if distributed else ALONE
    predictor.metrics["tgb"] = figures = rank_listed(predictor, nodes, listed, visibility, team)
    for split in splits:
        whole = int(is_asked[split.start : split.end].sum())
        figures[split.name]["sampled_queries"] = figures[split.name]["queries"] < whole
    return predictor


def _with_features(dataset: Any) -> TemporalData:
    """The events, with a row of `msg` each. Nodes' features and types, one-hot, make up `x`."""
    data = copy.copy(dataset.get_TemporalData())
    if "edge_type" in data and "msg" in data and 2 * len(data.msg) == len(data.src):
        # A tkgl data set appends the inverse of every fact, but not its features.
        data.msg = torch.cat([data.msg, data.msg])
    parts = []
    if (x := getattr(dataset, "node_feat", None)) is not None:
        parts.append(as_array(x))
    if (node_type := getattr(dataset, "node_type", None)) is not None:
        node_type = as_array(node_type)
        parts.append((node_type[:, None] == np.unique(node_type)).astype(np.float32))
    if parts:
        data.x = torch.from_numpy(np.column_stack(parts))
    return data


def _masked_splits(dataset: Any, order: np.ndarray, t: np.ndarray) -> list[Split]:
    """Validation and test as ranges of the sorted events, whose times are `t`."""
    masks = [as_array(getattr(dataset, name)) for name in _MASKS]
    for name, mask in zip(_MASKS, masks, strict=True):
        if mask.dtype != bool or mask.shape != t.shape:
            raise ValueError(f"{name} must hold a boolean for each of the {len(t):,} events")
        if not mask.any():
            raise ValueError(f"{name} selects no event")
    if stray := np.count_nonzero(np.sum(masks, axis=0) != 1):
        raise ValueError(f"{stray:,} events are in no mask, or in several")
    steps = np.diff(np.argmax(masks, axis=0)[order])
    if (steps < 0).any() or steps[np.diff(t) == 0].any():
        raise ValueError(
            "each mask's events must be strictly earlier than the next one's, or the model would "
            "learn from the time that it is tested on"
        )
    val_start, test_start = (np.flatnonzero(steps) + 1).tolist()
    return [Split("val", val_start, test_start), Split("test", test_start, len(t))]


def _ask(sampler: Any, data: TemporalData, e_id: np.ndarray, split: str) -> Iterator[Any]:
    columns = [data[name] for name in ("src", "dst", "t", "edge_type") if name in data]
    for start in range(0, len(e_id), _QUERY_BATCH):
        rows = e_id[start : start + _QUERY_BATCH]
        lists = sampler.query_batch(*(column[rows] for column in columns), split_mode=split)
        if len(lists) != len(rows):
            raise ValueError(f"query_batch gave {len(lists)} lists for {len(rows)} {split} events")
        yield from lists
