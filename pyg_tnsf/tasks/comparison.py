"""Several models on one log, as one table."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pyg_tnsf.evaluation.negatives import KINDS
from pyg_tnsf.evaluation.summary import MEASURING
from pyg_tnsf.io.read import read_events
from pyg_tnsf.models.base import LinkModel
from pyg_tnsf.models.baselines import Baseline
from pyg_tnsf.models.registry import model_name
from pyg_tnsf.tasks.fitting import check_options, fit
from pyg_tnsf.training.settings import OF_TRAINING, Settings

Model = str | LinkModel
_RANKINGS = {"": "ranking", **{f"{name}_": name for name in ("unseen", "frozen", "frozen_unseen")}}


def compare(
    events: Any,
    models: Iterable[Model] | Mapping[str, Model],
    seeds: int | Iterable[int] = 1,
    *,
    progress: bool = True,
    **settings: Any,
) -> pd.DataFrame:
    """Fits each model with each seed, on the same splits, negatives and ranking queries.

    Returns a row for each run: its `model` and `seed`, then the test split's AP and AUC against
    each kind of negative (`rnd_ap`, `hist_auc`, ...), the ranking's figures (`mrr`, `hits@10`,
    `ndcg@10`, `unseen_mrr`, ...), `best_epoch`, `fit_seconds`, and each figure's error bar
    (`mrr_error`, ...). A figure that says nothing about the log is NaN. Without a test split, the
    figures are the validation split's.

    Args:
        events: What `fit` takes.
        models: Names, or untrained `LinkModel` objects. A dict gives each its label in the table.
        seeds: The seeds, or how many to take from 0 on.
        progress: Show each run's progress on standard error.
        **settings: Settings of `fit` for every run. The rules pass over those of training.
    """
    if unfit := settings.keys() & {"seed", "checkpoint", "resume"}:
        raise ValueError(f"{min(unfit)} belongs to one run, and compare makes several")
    seeds = list(range(seeds) if isinstance(seeds, int | np.integer) else seeds)
    of_call = {name: settings.pop(name) for name in settings.keys() & {"on_epoch", "distributed"}}
    runs = {}  # Names and values are checked first, so that a slip costs no training.
    for label, model in _labelled(models).items():
        is_rule = isinstance(check_options(model, {})[0], Baseline)
        own = {n: v for n, v in settings.items() if not (is_rule and n in OF_TRAINING)}
        for seed in seeds:
            runs[label, seed] = check_options(model, own | {"seed": seed})
    if not runs:
        raise ValueError("compare needs at least one model and one seed")
    events = read_events(events)
    # By default a slower model ranks fewer events, and its MRR would be of another sample.
    budget = min(model.ranking_budget for model, _ in runs.values())
    how = Settings(**{n: v for n, v in next(iter(runs.values()))[1].items() if n in MEASURING})
    both_ways = bool(settings.get("both_directions"))
    ends = [events.dst, events.src][: 1 + (events.schema.origin.undirected or both_ways)]
    count = how.measuring.count(budget, len(np.unique(np.concatenate(ends))))
    ranked: dict[str, Any] = {"rank_queries": count}
    rows = []
    for (label, seed), (model, given) in runs.items():
        if not (given.get("val_ratio", 1) or given.get("test_ratio", 1)):
            raise ValueError("with val_ratio=0 and test_ratio=0 there are no figures to compare")
        metrics = fit(events, model, progress=progress, **ranked | given | of_call).metrics
        rows.append({"model": label, "seed": seed, **_figures(metrics)})
    return pd.DataFrame(rows)


def _labelled(models: Iterable[Model] | Mapping[str, Model]) -> Mapping[str, Model]:
    if isinstance(models, Mapping):
        return models
    labelled: dict[str, Model] = {}
    for model in [models] if isinstance(models, str | LinkModel) else models:
        name = label = model if isinstance(model, str) else model_name(model).rpartition(".")[2]
        for repeat in range(2, len(labelled) + 2):
            label = f"{name} ({repeat})" if label in labelled else label
        labelled[label] = model
    return labelled


def _figures(metrics: dict[str, Any]) -> dict[str, Any]:
    # A rule stands as it does beside any model, where no shortlist costs it a hit.
    model, split = metrics["config"]["model"], metrics[metrics["baselines_split"]]
    is_altered = metrics["config"]["model_options"].get("new_only") is not None
    figures = split if is_altered else metrics["baselines"].get(model, split)
    pairs = {kind: found for kind, found in figures["transductive"].items() if found["informative"]}
    columns = {f"{k}_{name}": (pairs.get(k, {}), name) for name in ("ap", "auc") for k in KINDS}
    for prefix, part in _RANKINGS.items():
        found = figures.get(part) or {}
        columns |= {prefix + name: (found, name) for name in found if f"{name}_error" in found}

    def values(suffix: str) -> dict[str, float]:
        found = {
            column + suffix: part.get(name + suffix) for column, (part, name) in columns.items()
        }
        return {column: np.nan if value is None else value for column, value in found.items()}

    run = {name: metrics[name] for name in ("best_epoch", "fit_seconds")}
    return values("") | run | values("_error")
