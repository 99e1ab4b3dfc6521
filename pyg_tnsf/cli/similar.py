"""`pyg-tnsf similar`: the nodes that have the same partners as some others."""

from typing import Any

from pyg_tnsf.cli.lists import At, ListRequest, warn_of_unseen
from pyg_tnsf.cli.options import CHOICE, WHOSE, CsvOut, Model, RawIds, SomeTypes, takes
from pyg_tnsf.cli.session import opened


@takes(WHOSE | CHOICE)
def similar(
    model: Model,
    at: At = None,
    types: SomeTypes = None,
    out: CsvOut = None,
    raw_ids: RawIds = False,
    **options: Any,
) -> None:
    """Write the destinations that share the most sources with each, or the reverse, as CSV."""
    request = ListRequest(options)
    if request.side is None:
        raise ValueError("give --destination, --destinations or --all-destinations, or sources")
    with opened(model, {"device": "cpu"}, out=out, inputs=request.files) as predictor:
        from pyg_tnsf.cli.csv_output import write_csv

        ids, of_sources = request.ids, request.side == "src"
        asked = predictor.sources(at) if of_sources and ids is None else ids
        question: Any = request.choice(predictor) | {request.side: asked}
        answer = predictor.similar(t=at, edge_type=types or None, **question)
        named = [*(ids or ()), *(request.candidates or ())]
        warn_of_unseen(predictor, *((named, []) if of_sources else ([], named)), "like no other")
        write_csv(answer, out, raw_ids)
