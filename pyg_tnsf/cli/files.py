"""Where a command's files are, and whether it may write them."""

import json
import tempfile
from pathlib import Path
from typing import Any

CHECKPOINT = "checkpoint.safetensors"
PREDICTOR = "predictor.safetensors"
REPORT = "report.html"
METRICS = "metrics.json"
_IMAGE_SUFFIXES = (".png", ".svg", ".pdf")


def predictor_file(model: Path) -> Path:
    """The file that MODEL stands for."""
    path = model / PREDICTOR if model.is_dir() else model
    if path.is_file():
        return path
    if (model / CHECKPOINT).is_file():
        raise FileNotFoundError(f"the run in {model} has not finished; train --resume continues it")
    raise FileNotFoundError(f"there is no file {path}")


def check_output(path: Path | None, *others: Path | str | None) -> None:
    """Fails now, not after the work, if `path` cannot be written or is one of the other files."""
    if path is None:
        return
    if path.exists() and not path.is_file():
        raise OSError(f"cannot write {path}: it is a {'folder' if path.is_dir() else 'device'}")
    if any(other and Path(other).expanduser().resolve() == path.resolve() for other in others):
        raise ValueError(f"cannot write {path}: this command also uses it for something else")
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise OSError(f"cannot write in {path.parent}: {error.strerror}") from None


def check_image(plot: Path | None) -> None:
    if plot is not None and plot.suffix.lower() not in _IMAGE_SUFFIXES:
        raise ValueError(f"--plot needs a file that ends in one of {', '.join(_IMAGE_SUFFIXES)}")


def write_json(path: Path, figures: dict[str, Any]) -> None:
    from pyg_tnsf.utils.files import write_text

    write_text(path, json.dumps(figures, indent=2) + "\n")


def read_ids(
    listed: list[str] | None, file: Path | None, may_be_empty: bool = False
) -> list[str] | None:
    """The ids given one by one, and then those in a file that has one on each line."""
    if file is None:
        return listed or None
    try:
        lines = file.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeError:
        raise ValueError(f"{file} is not UTF-8 text") from None
    except OSError as error:
        raise OSError(f"cannot read {file}: {error.strerror}") from None
    if not (ids := [line.strip() for line in lines if line.strip()]) and not may_be_empty:
        raise ValueError(f"{file} has no ids")
    return [*(listed or ()), *ids]
