"""A model beside the baselines, as tables of at most 80 columns."""

import textwrap
from typing import Any

from rich.console import Console
from rich.text import Text

from pyg_tnsf.cli.messages import printable
from pyg_tnsf.report.comparison import Cell, Comparison, Panel, TypeRow, percent

_WIDTH, _NAME, _CELL, _GAP = 80, 19, 6, "  "
_TYPES = 10


def print_results(metrics: dict[str, Any]) -> None:
    comparison = Comparison(metrics)
    if not comparison.figures:
        Console(soft_wrap=True).print(_wrapped(comparison.scope))
        return
    legend = "Figures are ×100, and higher is better. ± is the model's 95% error bar."
    lines = [_wrapped(comparison.verdict, "bold"), _wrapped(f"{comparison.scope} {legend}"), Text()]
    for title, panels in (comparison.protocols() | comparison.lists()).items():
        lines += _table(title, panels) if panels else [Text(f"{title}: none in this split")]
        lines.append(Text())
    if types := comparison.types():
        lines += [*_types(types), Text()]
    Console(soft_wrap=True).print(*lines, *map(_wrapped, comparison.notes()), sep="\n")


def _wrapped(text: str, style: str = "") -> Text:
    return Text(textwrap.fill(printable(text), _WIDTH, break_on_hyphens=False), style)


def _name(name: str, style: str = "") -> Text:
    text = Text(printable(name), style)
    text.truncate(_NAME, overflow="ellipsis", pad=True)
    return text


def _figure(cell: Cell) -> Text:
    return Text(percent(cell.value).rjust(_CELL), "bold green" if cell.best else "")


def _table(title: str, panels: list[Panel]) -> list[Text]:
    groups, header, errors = _name(""), _name(title, "bold"), _name("  ±", "dim")
    rows = {name: _name(name) for name in panels[0].rows}
    for panel in panels:
        width = _CELL * len(panel.columns) - 2
        groups.append(f"{_GAP}  {f' {panel.title} ':-^{width}}", "dim")
        header.append(_GAP + "".join(f" {column}".rjust(_CELL) for column in panel.columns))
        for name, cells in panel.rows.items():
            rows[name].append(Text.assemble(_GAP, *map(_figure, cells)))
        own = next(iter(panel.rows.values()))
        errors.append(_GAP + "".join(percent(cell.error).rjust(_CELL) for cell in own))
    model, *baselines = rows.values()
    return [groups, header, model, errors, *baselines]


def _types(rows: list[TypeRow]) -> list[Text]:
    lines = [_name("By type", "bold").append("     events   MRR     ±  H@10   best rule's MRR")]
    for row in rows[:_TYPES]:
        error = percent(row.mrr.error).rjust(_CELL), "dim"
        figures = _figure(row.mrr), error, _figure(row.hits), " ", _figure(row.rule_mrr)
        lines.append(Text.assemble(_name(row.name), f"{row.events:>11,}", *figures, f" {row.rule}"))
    if rest := rows[_TYPES:]:
        lines.append(Text(f"and {len(rest):,} rarer types, which the saved figures have", "dim"))
    return lines
