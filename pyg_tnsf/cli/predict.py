"""`pyg-tnsf predict`: the likeliest links of some nodes, or the scores of some pairs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pyg_tnsf.cli.lists import At, ListRequest, pairs_in, warn_of_unseen
from pyg_tnsf.cli.options import (
    CHOICE,
    DEVICE,
    LATER_FILE,
    NEWER,
    WHOSE,
    AskedType,
    CsvOut,
    Model,
    RawIds,
    given,
    takes,
)
from pyg_tnsf.cli.session import opened, refuse_without

if TYPE_CHECKING:
    import pandas as pd

    from pyg_tnsf.serving.predictor import Predictor


def _option(flag: str, metavar: str | None, text: str, panel: str | None = None) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel=panel)


_TOP, _NEWER = "What a list holds", "Newer events"
NewOnly = Annotated[bool, _option("--new-only", None, "Leave out links seen before.", _TOP)]
Exact = Annotated[
    bool | None,
    _option("--exact/--shortlist", None, "By default, exact if destinations are few.", _TOP),
]
Pairs = Annotated[
    Path | None, _option("--pairs", "FILE", "Score these rows of src, dst and perhaps time.")
]
Probability = Annotated[
    bool, _option("--probability", None, "Add the chance of a link. It needs calibrate first.")
]
NodeFeatures = Annotated[
    list[Path] | None,
    _option("--node-features", "FILE", "Give these nodes features first. Repeatable.", _NEWER),
]
Save = Annotated[Path | None, _option("--save", "PATH", "Save the predictor with them.", _NEWER)]


@takes(WHOSE | CHOICE | DEVICE | NEWER | LATER_FILE)
def predict(
    model: Model,
    new_only: NewOnly = False,
    exact: Exact = None,
    pairs: Pairs = None,
    at: At = None,
    asked_type: AskedType = None,
    probability: Probability = False,
    out: CsvOut = None,
    raw_ids: RawIds = False,
    node_features: NodeFeatures = None,
    save: Save = None,
    **options: Any,
) -> None:
    """Write a saved model's top-k links, or its scores for given pairs, as CSV."""
    request, method = ListRequest(options), {"exact" if exact else "shortlist": exact}
    if request.side and pairs:
        raise ValueError("give nodes for top-k or --pairs to score, not both")
    if not request.side:
        choice = given(options, CHOICE)
        refuse_without("--source or the like", **choice, new_only=new_only or None)
    if request.side != "src":
        refuse_without("--source, --sources or --all-sources", **method)
    if request.candidates and exact is False:
        raise ValueError("given candidates are all scored, so --shortlist does not apply")
    if not (options["events"] or node_features):
        refuse_without("--events or --node-features", save=save)
    if not (request.side or pairs):
        if not save:
            raise ValueError(
                "give --source, --all-sources, --destination or --pairs, or --events with --save"
            )
        question = "--source, --pairs or the like"
        refuse_without(question, at=at, out=out, raw_ids=raw_ids or None)
        refuse_without(question, probability=probability or None, type=asked_type)
    answer, tables = None, node_features or []
    with opened(model, options, save, out, (*request.files, pairs, *tables)) as predictor:
        if probability:
            predictor.probability([], [])  # It refuses now, if it must, and not after the work.
        for table in tables:
            predictor.set_node_features(table)
        if request.side:
            answer = _lists(
                predictor, request, exact, t=at, new_only=new_only, edge_type=asked_type
            )
            if probability:
                asked = answer.src, answer.dst, at, asked_type
                answer["probability"] = predictor.probability(*asked)
        elif pairs:
            answer = _scored_pairs(predictor, pairs, at, asked_type, probability)
    if answer is not None:
        from pyg_tnsf.cli.csv_output import write_csv

        write_csv(answer, out, raw_ids)


def _lists(
    predictor: "Predictor", request: ListRequest, exact: bool | None, **question: Any
) -> "pd.DataFrame":
    choice, named = request.choice(predictor), (request.ids or [], request.candidates or [])
    if request.side == "src":
        answer = predictor.top_k(request.ids, exact=exact, **question, **choice)
        warn_of_unseen(predictor, *named)
    else:
        answer = predictor.top_sources(request.ids, **question, **choice)
        warn_of_unseen(predictor, named[1], named[0])
    return answer


def _scored_pairs(
    predictor: "Predictor", file: Path, at: str | None, asked_type: str | None, probability: bool
) -> "pd.DataFrame":
    import pandas as pd

    columns, asked = pairs_in(file, predictor, at, asked_type)
    columns["score"] = predictor.score(*asked)
    if probability:
        columns["probability"] = predictor.probability(*asked)
    return pd.DataFrame(columns)
