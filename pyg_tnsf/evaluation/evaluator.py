"""Every measure of the protocol, from one pass over the stream."""

import heapq
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from pyg_tnsf.engine.scorer import Scorer
from pyg_tnsf.engine.stream import Stream
from pyg_tnsf.evaluation.frozen import FrozenTask
from pyg_tnsf.evaluation.pairs import PairTask
from pyg_tnsf.evaluation.pool import RankingPlan
from pyg_tnsf.evaluation.ranking import RankingTask
from pyg_tnsf.evaluation.task import Split, Task
from pyg_tnsf.history.log import Log
from pyg_tnsf.history.queries import Queries
from pyg_tnsf.models.registry import BASELINES
from pyg_tnsf.utils.distributed import ALONE, Team


class Block(NamedTuple):
    step: int  # the memory step that its queries read
    task: Task
    scorer: Scorer
    queries: Queries
    note: Any


class Evaluator:
    """Draws the negatives and ranking queries once, and then scores any models on them.

    Args:
        plans: The splits, in stream order, each with how much of it to rank (None for nothing).
        trained: Per node, whether training saw it. Without it there are no inductive figures.
        horizon: On the clock, how long frozen lists are used. Without it there are none.
        only_random: Whether to leave out the `hist` and `ind` negatives.
    """

    def __init__(
        self,
        log: Log,
        plans: dict[Split, RankingPlan | None],
        visibility: str = "event",
        trained: np.ndarray | None = None,
        horizon: float | None = None,
        only_random: bool = False,
    ) -> None:
        self.log, self.splits = log, list(plans)
        is_new = None
        if trained is not None:
            trained = np.pad(trained, (0, max(log.num_nodes - len(trained), 0)))
            is_new = ~(trained[log.src] & trained[log.dst])
        self.tasks: list[Task] = [PairTask(log, self.splits, visibility, is_new, only_random)]
        self.ranking = None
        if ranked := {split: plan for split, plan in plans.items() if plan}:
            self.ranking = RankingTask(log, ranked, visibility, is_new)
            self.tasks.append(self.ranking)
            if horizon:
                self.tasks.append(FrozenTask(log, ranked, horizon))

    def run(
        self,
        streams: dict[str, Stream],
        team: Team = ALONE,
        paired: dict[str, Stream] | None = None,
    ) -> dict[str, dict[str, Any]]:
        """The figures by scorer and split. The streams are on this evaluator's log.

        With `paired`, AP and AUC come from those streams, and the other scorers have none.
        """
        if paired:
            answer(self.tasks[:1], paired, team)
        answer(self.tasks[bool(paired) :], streams, team)
        return {
            name: {split.name: self._results(name, split) for split in self.splits}
            for name in streams
        }

    def _results(self, scorer: str, split: Split) -> dict[str, Any]:
        figures: dict[str, Any] = {"types": {}}
        for task in self.tasks:
            found = task.results(scorer, split)
            for kind, of_type in found.pop("types").items():
                figures["types"].setdefault(kind, {}).update(of_type)
            figures |= found
        return figures


def answer(tasks: Sequence[Task], streams: dict[str, Stream], team: Team) -> None:
    """Has each stream score each task's blocks. A team deals them out before their lookups."""

    def lane(task: Task) -> Iterator[Block]:
        scorer = Scorer(*streams.values())
        blocks = task.blocks(scorer.max_pairs, scorer.step_size)
        for queries, note in itertools.islice(blocks, team.rank, None, team.size):
            step = queries.visible[0] // scorer.step_size if scorer.step_size else 0
            yield Block(step, task, scorer, queries, note)

    # Memory moves only forward, so the tasks take turns at each step.
    blocks = heapq.merge(*map(lane, tasks), key=lambda block: block.step)
    tallies = [tally for task in tasks for name in streams for tally in task.tallies(name)]
    for tally in tallies:
        tally.fill(0)
    team.each(lambda: _record(blocks, streams))
    for tally in tallies:
        team.add_up(tally)


def _record(blocks: Iterable[Block], names: Iterable[str]) -> None:
    for block in blocks:
        for name, scores in zip(names, _scores(block.scorer, block.queries), strict=True):
            if not np.isfinite(scores).all():
                raise FloatingPointError(f"{name} gave a score that is not finite")
            block.task.record(name, block.note, scores)


def _scores(scorer: Scorer, queries: Queries) -> list[np.ndarray]:
    """Each model's. A row that is too long for one piece is scored in several."""
    if (count := -(-queries.dst.shape[1] // scorer.max_pairs)) == 1 or queries.src.shape[1] > 1:
        return scorer.score_piece(queries)
    columns = np.array_split(queries.dst, count, axis=1)
    pieces = [scorer.score_piece(queries._replace(dst=dst)) for dst in columns]
    return [np.hstack(parts) for parts in zip(*pieces, strict=True)]


def baseline_streams(log: Log, walks: bool = True) -> dict[str, Stream]:
    """Without `walks`, only the rules whose scores cost next to nothing."""
    models = {name: kind() for name, kind in BASELINES.items() if walks or name != "cooccurrence"}
    # The widest statistics hold the others, so that one lookup serves every rule.
    needs = {name: model.setup(log.profile) for name, model in models.items()}
    widest = needs["cooccurrence" if walks else "recency_popularity"]
    cpu = torch.device("cpu")
    return {name: Stream(model, widest, log, 1, cpu) for name, model in models.items()}
