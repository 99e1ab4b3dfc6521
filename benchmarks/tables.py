"""Rows of figures as Markdown."""

from collections.abc import Iterable, Iterator
from typing import Any


def table(rows: Iterable[dict[str, Any]]) -> Iterator[str]:
    for index, row in enumerate(rows):
        if index == 0:
            yield f"| {' | '.join(row)} |\n|{'---|' * len(row)}"
        yield f"| {' | '.join(map(cell, row.values()))} |"


def cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.{3 if value < 1 else 2 if value < 100 else 0}f}"
    return f"{value:,}" if isinstance(value, int) else value


def print_table(rows: Iterable[dict[str, Any]]) -> None:
    for line in table(rows):
        print(line, flush=True)
