"""The model beside the baselines, as sentences and small tables for a terminal or a page."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from pyg_tnsf.evaluation.negatives import KINDS

_NEGATIVES = (
    "AP and AUC set each event against a random destination (rnd), a past pair (hist), or a past "
    "pair first seen in this split (ind)."
)
_MEASURES = (
    "H@k, N@k and R@k are hits, NDCG and recall in the top k. Unseen destinations are those that "
    "the source has not had, as with new_only."
)
_RANKS = {"MRR": "mrr", "H@1": "hits@1", "H@10": "hits@10"}
_GROUPS = {
    "repeated_links": "Repeated links",
    "first_time_links": "First-time links",
    "known_nodes": "Known nodes",
    "new_nodes": "New nodes",
    "forward": "From the source",
    "inverse": "From the destination",
}
_FEWEST_FOR_A_VERDICT = 30  # ranked events; with fewer, an error bar is itself a guess
_OUTCOMES = {"ahead": "beats", "behind": "loses to", "level": "cannot be told from"}


class Cell(NamedTuple):
    value: float | None
    best: bool  # in its column, as far as the digits shown can tell
    error: float | None


class Panel(NamedTuple):
    title: str
    columns: list[str]
    rows: dict[str, list[Cell]]  # by scorer, the model first
    queries: int | None  # how many events were ranked


class TypeRow(NamedTuple):
    name: str
    events: int
    queries: int
    mrr: Cell
    hits: Cell
    rule_mrr: Cell
    rule: str


def percent(value: float | None) -> str:
    return "-" if value is None else f"{100 * value:.1f}"


class Comparison:
    """The split on which the baselines were measured, from what `fit` or `evaluate` reports."""

    def __init__(self, metrics: dict[str, Any]) -> None:
        split, self.model = metrics["baselines_split"], metrics["config"]["model"]
        self.metrics, self.figures = metrics, metrics[split] if split else {}
        own = {self.model: self.figures}
        self.scorers = own | (metrics["baselines"] or {}) | own
        self.events = metrics["events"].get(split, 0)
        name = "Test split" if split == "test" else "Validation split (there is no test split)"
        if "new" in metrics["events"]:
            name = "New events, before the update"
        self.scope = f"{name}: {self.events:,} events, {metrics['visibility']} visibility."
        if not split:
            self.scope = "The model trained on every event, so none was left to measure it on."
            if "train" not in metrics["events"]:
                self.scope = "None of these events has a target type, so nothing was measured."

    @property
    def outcome(self) -> str:
        """The model's MRR against the best rule's: ahead, behind, level, or else empty."""
        verdict = self.metrics.get("verdict")
        if not verdict or self.figures["ranking"]["queries"] < _FEWEST_FOR_A_VERDICT:
            return ""
        if abs(verdict["lead"]) <= verdict["lead_error"]:
            return "level"
        return "ahead" if verdict["lead"] > 0 else "behind"

    @property
    def verdict(self) -> str:
        if not (verdict := self.metrics.get("verdict")):
            return "No verdict: these figures have no paired ranking of the model and the rules."
        ranking, rule = self.figures["ranking"], verdict["baseline"]
        if not self.outcome:
            return f"No verdict: too few events were ranked ({ranking['queries']})."
        other = "other " * (self.model in self.metrics["baselines"])
        theirs = self.scorers[rule]["ranking"]["mrr"]
        return (
            f"{self.model} {_OUTCOMES[self.outcome]} the best {other}rule, {rule}: "
            f"MRR {percent(ranking['mrr'])} vs {percent(theirs)} "
            f"({100 * verdict['lead']:+z.1f} ± {percent(verdict['lead_error'])})."
        )

    def notes(self) -> list[str]:
        """What the columns mean, and what was done because of the kind of log."""
        notes = [self._ranking(), _NEGATIVES + f" {_MEASURES}" * bool(self.lists())]
        subsets = (self.figures[subset] or {} for subset in ("transductive", "inductive"))
        if _find(self.metrics, ("repeats", "rare")):
            notes.append(
                f"Repeats are rare ({percent(self.metrics['repeats']['share'])}% of the training "
                "events). So hist and ind say nothing and are not shown, and popularity, "
                "recency_popularity and cooccurrence leave out past partners."
            )
        elif any(not kind.get("informative", True) for s in subsets for kind in s.values()):
            notes.append("A dash under hist or ind means that there were too few such past pairs.")
        return notes

    def _ranking(self) -> str:
        """What was ranked among what, and how to rank more."""
        if "ranking" not in self.figures:
            return "Nothing was ranked."
        ranking, events, flags = self.figures["ranking"], f"all {self.events:,} events", []
        if ranking["sampled_queries"]:
            events = f"a sample of {ranking['queries']:,} queries"
            flags.append("--rank-queries all")
        among = f"all {ranking['candidates']:,} destinations"
        if ranking["sampled_candidates"]:
            among = f"{ranking['candidates']:,} sampled destinations, which flatters every figure"
            flags.append("--exact in place of --rank-candidates")
        elif not ranking.get("exact", True):
            among = f"the destinations known at the time (up to {ranking['candidates']:,})"
            if ranking["shortlist"]:
                among = f"shortlists of {ranking['shortlist']:,} of {among}"
                flags.append("--exact")
            among += f", as served. {percent(ranking['listed'])}% of true destinations were there"
        remedy = f" To rank everything, give {' and '.join(flags)}." if flags else ""
        return f"Ranking covers {events}, among {among}.{remedy}"

    def protocols(self) -> dict[str, list[Panel]]:
        """AP, AUC and ranking of each subset. An empty subset has no panels."""
        return {
            "All events": self._subset("transductive", "ranking"),
            "With a new node": self._subset("inductive", "breakdown", "new_nodes"),
        }

    def lists(self) -> dict[str, list[Panel]]:
        """The measures of the top k, made for each event and, given a horizon, frozen."""
        if (k := _find(self.figures, ("ranking", "k"))) is None:
            return {}
        columns = {f"{name[0].upper()}@{k}": f"{name}@{k}" for name in ("hits", "ndcg", "recall")}
        tables = {f"Lists of {k}": ({"MRR": "mrr"} | columns, "ranking", "unseen")}
        if "frozen" in self.figures:
            tables[f"Frozen for {self.metrics['horizon']}"] = columns, "frozen", "frozen_unseen"
        return {
            title: [self._ranks("Among all", own, every), self._ranks("Among unseen", own, unseen)]
            for title, (own, every, unseen) in tables.items()
        }

    def breakdown(self) -> list[Panel]:
        groups = [group for group in _GROUPS if group in self.figures["breakdown"]]
        return [self._ranks(_GROUPS[group], _RANKS, "breakdown", group) for group in groups]

    def types(self) -> list[TypeRow]:
        """Each type's ranking beside that of its best rule, from the commonest type down."""
        rows = []
        for name, figures in self.figures.get("types", {}).items():
            panel = self._ranks(name, _RANKS, "types", name, "ranking")
            mrr, _, hits = panel.rows.pop(self.model)
            rule = max(panel.rows, key=lambda rule: panel.rows[rule][0].value or 0)
            ours, theirs = (mrr, hits._replace(best=False)), panel.rows[rule][0]
            counts = figures["events"], panel.queries or 0
            rows.append(TypeRow(name, *counts, *ours, theirs, rule if panel.queries else "-"))
        return sorted(rows, key=lambda row: -row.events) if "ranking" in self.figures else []

    def _subset(self, subset: str, *ranking: str) -> list[Panel]:
        if not self.figures.get(subset):
            return []
        panels = [
            self._panel(measure.upper(), {kind: (subset, kind, measure) for kind in KINDS})
            for measure in ("ap", "auc")
        ]
        return panels + [self._ranks("Ranking", _RANKS, *ranking)] * ("ranking" in self.figures)

    def _ranks(self, title: str, measures: dict[str, str], *path: str) -> Panel:
        columns = {column: (*path, key) for column, key in measures.items()}
        return self._panel(title, columns, _find(self.figures, (*path, "queries")) or 0)

    def _panel(
        self, title: str, columns: dict[str, tuple[str, ...]], queries: int | None = None
    ) -> Panel:
        rows: dict[str, list[Cell]] = {name: [] for name in self.scorers}
        for *path, key in columns.values():
            found = {name: _find(figures, path) or {} for name, figures in self.scorers.items()}
            found = {name: f if f.get("informative", True) else {} for name, f in found.items()}
            values = [figures.get(key) for figures in found.values()]
            best = percent(max((value for value in values if value is not None), default=None))
            contested = len(set(map(percent, values))) > 1
            for (name, figures), value in zip(found.items(), values, strict=True):
                is_best = contested and percent(value) == best
                rows[name].append(Cell(value, is_best, figures.get(f"{key}_error")))
        return Panel(title, list(columns), rows, queries)


def _find(figures: Any, path: Iterable[str]) -> Any:
    for key in path:
        figures = (figures or {}).get(key)
    return figures
