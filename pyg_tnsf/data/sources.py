"""The names that stand for a log."""

from collections.abc import Collection
from typing import Any

from pyg_tnsf.data.download import DATASETS, fetch
from pyg_tnsf.data.generate import demo_events


def locate(source: Any) -> Any:
    """The generated log for "demo", the cached file for a download's name, else `source`."""
    if not isinstance(source, str):
        return source
    if source == "demo":
        return demo_events()
    return fetch(source) if source in DATASETS else source


def reject_options(options: Collection[str], kind: str) -> None:
    if options:
        raise ValueError(f"{', '.join(sorted(options))} cannot be set for {kind}")
