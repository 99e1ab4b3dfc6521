"""The evaluator's ranking among all destinations, without its other figures and baselines."""

from itertools import islice
from typing import Any

import numpy as np

from pyg_tnsf import Predictor
from pyg_tnsf.engine.scorer import Scorer
from pyg_tnsf.engine.stream import Stream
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
    stream, split = _replayed(predictor, name)
    task = exact_task(stream.log, split, queries)
    answer([task], {"model": stream}, ALONE)
    return task.results("model", split), task.parts[split].ranks("model")


def ranks_in_turn(predictor: Predictor, name: str, turn: int, turns: int) -> np.ndarray:
    """The exact ranks of one in every `turns` of a split's queries, counted from `turn`."""
    stream, split = _replayed(predictor, name)
    task, scorer, rows = exact_task(stream.log, split, None), Scorer(stream), []
    for queries, note in islice(task.blocks(1, scorer.step_size), turn, None, turns):
        task.record("model", note, scorer.score(queries))
        rows.append(note[1])
    return task.parts[split].ranks("model")[np.concatenate(rows)]


def _replayed(predictor: Predictor, name: str) -> tuple[Stream, Split]:
    stream, data = predictor.replay(), predictor.metrics["data"]
    times = [predictor.schema.one_time(data[key], key) for key in ("val_from", "test_from")]
    val, test = predictor.ledger.t.searchsorted(times) * stream.log.entries_per_event
    return stream, Split(name, *{"val": (val, test), "test": (test, len(stream.log))}[name])


def error(values: np.ndarray, src: np.ndarray) -> float:
    """Half the width of the 95% interval of the mean of these sources' queries."""
    return with_errors({"mean": values}, source_groups(src))["mean_error"]


def with_error(values: np.ndarray, src: np.ndarray) -> str:
    return f"{100 * values.mean():.2f} ± {100 * error(values, src):.2f}"
