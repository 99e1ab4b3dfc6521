"""What the commands that ask questions share: whose lists, what they may hold, and which pairs."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pyg_tnsf.cli.files import read_ids
from pyg_tnsf.cli.options import CHOICE, WHOSE, Options

if TYPE_CHECKING:
    from pyg_tnsf.serving.predictor import Predictor

At = Annotated[
    str | None,
    typer.Option("--at", metavar="TIME", help="By default, just after the latest event."),
]


class ListRequest:
    """The options of `WHOSE` and `CHOICE`, checked before any model is loaded.

    Attributes:
        side: Whose lists are asked for, `"src"` or `"dst"`, or None if nobody's are.
        ids: Those nodes, or None for all of that side.
        files: The files that the options name.
    """

    def __init__(self, options: Options) -> None:
        self.side, self.ids, self.k = None, None, options["k"]
        for side, name in (("src", "source"), ("dst", "destination")):
            ids, everyone = read_ids(options[name], options[f"{name}s"]), options[f"all_{name}s"]
            if ids and everyone:
                raise ValueError(f"give some {name}s or --all-{name}s, not both")
            if ids or everyone:
                if self.side:
                    raise ValueError("give sources or destinations, not both")
                self.side, self.ids = side, ids
        if self.k is not None and self.k < 1:
            raise ValueError(f"--k must be at least 1, not {self.k}")
        self.candidates = read_ids(options["candidate"], options["candidates"])
        self._excluded = read_ids(options["exclude"], options["exclude_ids"], may_be_empty=True)
        self._pairs = options["exclude_pairs"]
        self.files = tuple(
            value for name in WHOSE | CHOICE if isinstance(value := options[name], Path)
        )

    def choice(self, predictor: "Predictor") -> Options:
        """The keyword arguments that say what the lists hold."""
        from pyg_tnsf.io.later import read_pairs

        exclude: list[Any] = [*(self._excluded or ())]
        if self._pairs:
            src, dst, *_ = read_pairs(self._pairs, predictor.schema, ends_only=True)
            exclude += zip(src, dst, strict=True)
        length = {} if self.k is None else {"k": self.k}
        return {"candidates": self.candidates, "exclude": exclude or None, **length}


def pairs_in(
    file: Path, predictor: "Predictor", at: str | None, asked_type: str | None
) -> tuple[Options, tuple[Any, ...]]:
    """A file's pairs, as columns to write back and as the arguments of a question."""
    from pyg_tnsf.io.later import read_pairs

    schema = predictor.schema
    src, dst, t, types = (*read_pairs(file, schema), None)[:4]
    columns: Options = {"src": src, "dst": dst}
    if t is not None:
        if at is not None:
            raise ValueError(f"--at cannot be given: {file} has times of its own")
        columns["time"] = list(map(schema.format_time, schema.encode_times(t)))
    if types is not None:
        if asked_type is not None:
            raise ValueError(f"--type cannot be given: {file} has types of its own")
        columns["edge_type"] = types
    warn_of_unseen(predictor, src, dst)
    return columns, (src, dst, at if t is None else t, asked_type if types is None else types)


def warn_of_unseen(
    predictor: "Predictor", src: Any, dst: Any, outcome: str = "scored as new"
) -> None:
    """A mistyped id gets an answer like any other, so it must not pass in silence."""
    if fresh := predictor.schema.nodes.lookup(src, dst)[2]:
        more = f" and {len(fresh) - 1:,} more" if len(fresh) > 1 else ""
        warnings.warn(f"never seen, so {outcome}: {fresh[0][1]!r}{more}", stacklevel=2)
