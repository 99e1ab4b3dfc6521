"""Ranking observed events among lists of candidates that the caller gives."""

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from pyg_tnsf.data.nodes import NodeIndex
from pyg_tnsf.evaluation.candidate_lists import CandidateLists, ListTask
from pyg_tnsf.evaluation.evaluator import answer, baseline_streams
from pyg_tnsf.evaluation.summary import MODEL
from pyg_tnsf.evaluation.task import Split
from pyg_tnsf.serving.predictor import Predictor
from pyg_tnsf.training.settings import Settings
from pyg_tnsf.utils.distributed import ALONE, Team


class Listed(NamedTuple):
    """Some rows of the ledger, and a list for each."""

    rows: np.ndarray
    lists: CandidateLists


def rank_lists(
    predictor: Predictor,
    candidates: Iterable[Any],
    *,
    start: int | None = None,
    visibility: str = "event",
    keep_scores: bool = False,
) -> dict[str, Any]:
    """Ranks observed events' destinations among given candidates, as of each event's own time.

    Returns MRR, Hits@1 and Hits@10, with the baselines' under `"baselines"`. Changes nothing.
    On a typed log, each event is asked about under its own type.

    Args:
        candidates: A list of destination ids, of any length, for each event in time order.
        start: How many events precede the first list's. By default the lists end with the log.
        keep_scores: Add the model's `"scores"`: `"pos"`, and an array per event under `"neg"`.
    """
    Settings(visibility=visibility)
    nodes = copy.deepcopy(predictor.schema.nodes)
    lists = CandidateLists(lambda: candidates, nodes)
    if not (count := lists.count):
        raise ValueError("there are no lists of candidates")
    if start is None:
        start = predictor.num_events - count
    elif isinstance(start, bool) or not isinstance(start, int | np.integer):
        raise ValueError(f"start must be a whole number of events, not {start!r}")
    trained, total = predictor.num_learned, predictor.num_events
    if not trained <= start <= total - count:
        raise ValueError(
            f"{count:,} lists from event {start:,} do not fit: the predictor has observed "
            f"{total:,} events, and trained on {trained:,} of them"
        )
    split = Split("lists", start, start + count)
    listed = {split: Listed(np.arange(split.start, split.end), lists)}
    return rank_listed(predictor, nodes, listed, visibility, ALONE, keep_scores)[split.name]


def rank_listed(
    predictor: Predictor,
    nodes: NodeIndex,
    listed: dict[Split, Listed],
    visibility: str,
    team: Team,
    keep_scores: bool = False,
) -> dict[str, Any]:
    """The figures by split. `nodes` are the predictor's, then the candidates that no event has."""
    stream, ledger, names = predictor.replay(), predictor.ledger, predictor.schema.types.names
    log, kept = stream.log, MODEL if keep_scores else None
    log.add_keys(nodes.keys()[len(ledger.keys) :])
    tasks = {
        split: ListTask(log, ledger, split, rows, lists, visibility, kept)
        for split, (rows, lists) in listed.items()
    }
    baselines = baseline_streams(log)
    answer(list(tasks.values()), {MODEL: stream, **baselines}, team)

    def figures(scorer: str, split: Split) -> dict[str, Any]:
        found = tasks[split].results(scorer, split)
        if "types" in found:
            found["types"] = {str(names[kind]): own for kind, own in found["types"].items()}
        return found

    return {
        split.name: figures(MODEL, split)
        | {"baselines": {name: figures(name, split) for name in baselines}}
        | {"visibility": visibility}
        | ({"scores": task.scores()} if kept else {})
        for split, task in tasks.items()
    }
