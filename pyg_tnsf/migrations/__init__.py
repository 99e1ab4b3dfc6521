"""Turns what an older release saved into today's form. No other code knows of old formats.

A migration takes the plain data of one format version, and returns that of the next. It imports
nothing that may change: where it needs an old rule, it has its own copy.
"""

from collections.abc import Callable
from typing import Any

from pyg_tnsf.migrations import version_1
from pyg_tnsf.utils import storage
from pyg_tnsf.utils.files import StrPath

#: By the kind of thing saved, and then by the version that the migration reads.
MIGRATIONS: dict[str, dict[int, Callable[..., dict[str, Any]]]] = {
    "predictor": {1: version_1.predictor},
    "checkpoint": {1: version_1.checkpoint},
    "log": {1: version_1.log},
}


def load(path: StrPath, kind: str, **context: Any) -> dict[str, Any]:
    """A file's content in today's format. `context` is what its migrations need beside it."""
    return upgrade(kind, *storage.load(path, kind), **context)


def former_defaults(path: StrPath) -> dict[str, Any]:
    """The defaults that a checkpoint's run began with, where they have changed since."""
    version, content = storage.load(path, "checkpoint")
    return version_1.defaults(content["identity"]) if version == 1 else content.get("defaults", {})


def upgrade(kind: str, version: int, content: dict[str, Any], **context: Any) -> dict[str, Any]:
    for older in range(version, storage.FORMAT_VERSION):
        content = MIGRATIONS[kind][older](content, **context)
    return content
