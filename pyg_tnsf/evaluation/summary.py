"""A model's figures with the baselines beside them."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyg_tnsf.data.horizon import describe_horizon, read_horizon
from pyg_tnsf.data.schema import Schema
from pyg_tnsf.engine.stream import Stream
from pyg_tnsf.evaluation.evaluator import Evaluator, baseline_streams
from pyg_tnsf.evaluation.metrics import source_groups, with_errors
from pyg_tnsf.evaluation.pool import RankingPlan
from pyg_tnsf.evaluation.task import Split
from pyg_tnsf.models.baselines import Baseline
from pyg_tnsf.models.registry import model_name
from pyg_tnsf.utils.distributed import ALONE, Team

MODEL = "the model"
# The baselines are cheap enough to score every destination, so no shortlist that was made for a
# model can cost them a hit. Only past this many do they get one, and it is this long.
_BASELINES_SHORTLIST = 25_000
# AP takes `cooccurrence` three walks an event, which on a longer split would outlast the training.
_MOST_WALKED = 30_000
_VALIDATION_SHARE = 0.25  # of the budget


@dataclass(frozen=True)
class Measuring:
    """The settings of `fit` that say how to measure."""

    visibility: str = "event"
    rank_queries: int | str | None = None
    rank_candidates: int | None = None
    rank_k: int = 10
    exact: bool | None = None
    horizon: float | str | None = None

    def plan(self, budget: float) -> RankingPlan:
        exact = True if self.rank_candidates else self.exact
        queries = 2**62 if isinstance(self.rank_queries, str) else self.rank_queries
        return RankingPlan(int(budget), queries, self.rank_candidates, exact, self.rank_k)

    def count(self, budget: float, destinations: int, share: float = 1) -> int:
        """How many events a model with this budget ranks, with the baselines beside it."""
        beside = _of_baselines(self.plan(share * Baseline.ranking_budget))
        return min(self.plan(share * budget).count(destinations), beside.count(destinations))


MEASURING = tuple(field.name for field in dataclasses.fields(Measuring))


def evaluate(
    stream: Stream,
    splits: list[Split],
    trained: np.ndarray,
    schema: Schema,
    how: Measuring,
    share: float = 1,
    team: Team = ALONE,
) -> dict[str, Any]:
    """The model on each split, and the baselines on the last. `share` scales the budget."""
    log, horizon, profile = stream.log, None, stream.log.profile
    found: dict[str, Any] = {
        "baselines": None,
        "baselines_split": None,
        "verdict": None,
        "visibility": how.visibility,
        "horizon": None,
        "repeats": {"share": profile.repeat_share, "rare": profile.repeats_are_rare},
    }
    if how.horizon is not None:
        ticks = read_horizon(how.horizon, schema.clock.datetimes, "horizon")
        found["horizon"] = describe_horizon(ticks, schema.clock.datetimes)
        horizon = ticks / profile.unit
    if not (splits := [split for split in splits if len(log.targets(split.start, split.end))]):
        return found

    plans: dict[Split, RankingPlan | None] = dict.fromkeys(splits)
    last, of_baselines = splits[-1], None
    for split in splits if how.rank_queries != 0 else ():
        budget = stream.model.ranking_budget * (1 if split is last else _VALIDATION_SHARE)
        destinations = int(np.count_nonzero(np.bincount(log.dst[: split.end])))
        plans[split] = plan = how.plan(0)._replace(queries=how.count(budget, destinations, share))
        of_baselines = _of_baselines(plan)
    ours = Evaluator(log, plans, how.visibility, trained, horizon)
    theirs = Evaluator(log, {last: of_baselines}, how.visibility, trained, horizon)
    figures = ours.run({MODEL: stream}, team)[MODEL]
    is_long = len(log.targets(last.start, last.end)) > _MOST_WALKED
    paired = baseline_streams(log, walks=False) if is_long else None
    of_rules = theirs.run(baseline_streams(log), team, paired)
    baselines = {name: by_split[last.name] for name, by_split in of_rules.items()}
    for each in (*figures.values(), *baselines.values()):
        types = each.pop("types")
        if schema.types:
            each["types"] = {str(schema.types.names[kind]): types[kind] for kind in types}
    found |= {"baselines": baselines, "baselines_split": last.name}
    if ours.ranking and theirs.ranking:
        rivals = [name for name in baselines if name != model_name(stream.model)]
        best = max(rivals, key=lambda name: baselines[name]["ranking"]["mrr"])
        part = ours.ranking.parts[last]
        lead = 1 / part.ranks(MODEL) - 1 / theirs.ranking.parts[last].ranks(best)
        found["verdict"] = {"baseline": best} | with_errors({"lead": lead}, source_groups(part.src))
    return figures | found


def _of_baselines(plan: RankingPlan) -> RankingPlan:
    return plan._replace(shortlist=max(_BASELINES_SHORTLIST, plan.size))
