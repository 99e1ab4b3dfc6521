"""The evaluator's ranking among all destinations, without its other figures and baselines."""

from typing import Any

import numpy as np

from pyg_tnsf import Predictor
from pyg_tnsf.evaluation.evaluator import answer
from pyg_tnsf.evaluation.metrics import source_groups, with_errors
from pyg_tnsf.evaluation.pool import RankingPlan
from pyg_tnsf.evaluation.ranking import RankingTask
from pyg_tnsf.evaluation.task import Split
from pyg_tnsf.history.log import Log
from pyg_tnsf.utils.distributed import ALONE


def exact_task(log: Log, split: Split, queries: int | None) -> RankingTask:
    """Of the evaluator's own sample of the split, or with None of all of it."""
    plan = RankingPlan(0, queries or split.end - split.start, exact=True)
    return RankingTask(log, {split: plan}, "event", None)


def rank_exactly(
    predictor: Predictor, name: str, queries: int | None
) -> tuple[dict[str, Any], np.ndarray]:
    """The figures that `fit(exact=True)` gives for the split "val" or "test", and each rank."""
    stream, data = predictor.replay(), predictor.metrics["data"]
    times = [predictor.schema.one_time(data[key], key) for key in ("val_from", "test_from")]
    val, test = predictor.ledger.t.searchsorted(times) * stream.log.entries_per_event
    split = Split(name, *{"val": (val, test), "test": (test, len(stream.log))}[name])
    task = exact_task(stream.log, split, queries)
    answer([task], {"model": stream}, ALONE)
    return task.results("model", split), task.parts[split].ranks("model")


def error(values: np.ndarray, src: np.ndarray) -> float:
    """Half the width of the 95% interval of the mean of these sources' queries."""
    return with_errors({"mean": values}, source_groups(src))["mean_error"]


def with_error(values: np.ndarray, src: np.ndarray) -> str:
    return f"{100 * values.mean():.2f} ± {100 * error(values, src):.2f}"
