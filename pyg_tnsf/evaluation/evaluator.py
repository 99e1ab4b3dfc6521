"""Every measure of the protocol, from one pass over the stream."""

import heapq
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from pyg_tnsf.evaluation.pairs import PairTask
from pyg_tnsf.evaluation.ranking import RankingPlan, RankingTask
from pyg_tnsf.evaluation.task import Split, Task
from pyg_tnsf.history.log import Log
from pyg_tnsf.loader.inputs import Inputs, Needs
from pyg_tnsf.loader.lookup import Lookup, chunk_size
from pyg_tnsf.models.registry import BASELINES
from pyg_tnsf.models.stream import Stream

Block = tuple[Task, Any, dict[Needs, Inputs]]


class Evaluator:
    """Draws the negatives and ranking queries once, and then scores any models on them.

    Args:
        plans: The splits, in stream order, each with how much of it to rank (None for nothing).
        trained: Per node, whether training saw it. Without it there are no inductive figures.
    """

    def __init__(
        self,
        log: Log,
        plans: dict[Split, RankingPlan | None],
        visibility: str = "event",
        trained: np.ndarray | None = None,
    ) -> None:
        self.log, self.splits = log, list(plans)
        is_new = None
        if trained is not None:
            trained = np.pad(trained, (0, max(log.num_nodes - len(trained), 0)))
            is_new = ~(trained[log.src] & trained[log.dst])
        self.tasks: list[Task] = [PairTask(log, self.splits, visibility, is_new)]
        if ranked := {split: plan for split, plan in plans.items() if plan}:
            self.tasks.append(RankingTask(log, ranked, visibility, is_new))

    @torch.no_grad()
    def run(self, streams: dict[str, Stream]) -> dict[str, dict[str, Any]]:
        """The figures by scorer and split. The streams are on this evaluator's log."""
        for stream in streams.values():
            stream.model.eval()
        needs = {stream.needs for stream in streams.values()}
        step_size = next((s.step_size for s in streams.values() if s.model.has_memory), None)
        lanes = [self._blocks(task, needs, step_size) for task in self.tasks]
        blocks: Iterator[Block] = itertools.chain(*lanes)
        if step_size:  # Memory moves only forward, so the tasks take turns at each step.
            blocks = iter(
                heapq.merge(*lanes, key=lambda b: next(iter(b[2].values())).visible // step_size)
            )
        for task, note, inputs in blocks:
            for name, stream in streams.items():
                scores = stream.score(inputs[stream.needs]).numpy(force=True)
                if not np.isfinite(scores).all():
                    raise FloatingPointError(f"{name} gave a score that is not finite")
                task.record(name, note, scores)
        return {
            name: {split.name: self._results(name, split) for split in self.splits}
            for name in streams
        }

    def _blocks(self, task: Task, needs: set[Needs], step_size: int | None) -> Iterator[Block]:
        lookups = {need: Lookup(self.log, need) for need in needs}
        max_pairs = min(chunk_size(need, self.log.profile.msg_dim) for need in needs)
        for queries, note in task.blocks(max_pairs, step_size):
            yield task, note, {need: lookup(queries) for need, lookup in lookups.items()}

    def _results(self, scorer: str, split: Split) -> dict[str, Any]:
        return {k: v for task in self.tasks for k, v in task.results(scorer, split).items()}


def baseline_streams(log: Log) -> dict[str, Stream]:
    models = {name: kind() for name, kind in BASELINES.items()}
    return {
        name: Stream(model, model.setup(log.profile), log, 1, torch.device("cpu"))
        for name, model in models.items()
    }
