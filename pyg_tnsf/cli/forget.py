"""`pyg-tnsf forget`: a saved predictor without some of its events."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pyg_tnsf.cli.files import read_ids
from pyg_tnsf.cli.messages import tell
from pyg_tnsf.cli.options import DEVICE, Model, SaveAs, SomeTypes, takes
from pyg_tnsf.cli.session import opened, refuse_without


@takes(DEVICE)
def forget(
    model: Model,
    node: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A node to remove. Repeatable.")
    ] = None,
    nodes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Nodes to remove, one id a line.")
    ] = None,
    side: Annotated[
        str | None,
        typer.Option(metavar="src|dst", help="In a bipartite log, whose ids they are (src)."),
    ] = None,
    before: Annotated[
        str | None, typer.Option(metavar="TIME", help="Remove the events before this time.")
    ] = None,
    after: Annotated[
        str | None, typer.Option(metavar="TIME", help="Remove the events after this time.")
    ] = None,
    types: SomeTypes = None,
    save: SaveAs = None,
    **options: Any,
) -> None:
    """Remove nodes, old events or the latest events from a saved predictor."""
    ids = read_ids(node, nodes)
    ways = sum(value is not None for value in (ids, before, after))
    if ways > 1 or not (ways or types):
        raise ValueError("give one of --node (or --nodes), --before and --after, or --type")
    if ids is None:
        refuse_without("--node or --nodes", side=side)
    with opened(model, options, save or model, inputs=(nodes,)) as predictor:
        sided: dict[str, Any] = {} if side is None else {"side": side}
        ends = ([], ids or []) if side == "dst" else (ids or [], [])
        if unknown := predictor.schema.nodes.lookup(*ends)[2]:
            tell(f"Warning: {len(unknown):,} id(s) are not known, such as {unknown[0][1]!r}")
        if types:
            predictor.schema.types.encode(types, "--type")  # A mistyped one must not pass.
        count = predictor.forget(ids, before=before, after=after, edge_type=types or None, **sided)
        if count and not predictor.num_events:
            raise ValueError(
                f"that would remove all {count:,} events, so nothing is saved. Check the time and "
                "its unit"
            )
        tell(f"Forgot {count:,} events.")
