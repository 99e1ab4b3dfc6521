"""Other libraries' recommenders, made to answer this project's ranking queries."""

from importlib import import_module
from typing import Any

# By name, the module and the class. Each needs its own package, so it is imported when it runs.
PEERS = {
    "als": ("matrices", "ALS"),
    "item-knn": ("matrices", "ItemKNN"),
    "sasrec": ("sasrec", "SASRec"),
}


def import_peer(name: str) -> Any:
    module, kind = PEERS[name]
    try:
        return getattr(import_module(f"{__name__}.{module}"), kind)
    except ModuleNotFoundError as error:
        raise SystemExit(f"{name} needs {error.name}: see docs/benchmarks.md") from None
