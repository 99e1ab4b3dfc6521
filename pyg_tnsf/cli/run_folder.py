"""The folder that one training run owns."""

import itertools
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pyg_tnsf.cli.files import CHECKPOINT, METRICS, PREDICTOR, REPORT, check_output, write_json
from pyg_tnsf.cli.messages import tell

if TYPE_CHECKING:
    from pyg_tnsf.serving.predictor import Predictor

_RUNS = Path("runs")
_FILES = (METRICS, REPORT, PREDICTOR, CHECKPOINT)


@contextmanager
def claim(out: Path | None, name: str, resume: bool, overwrite: bool) -> Iterator[Path]:
    """`out`, or a new folder with this name. A run that writes nothing leaves no folder."""
    from pyg_tnsf.utils.files import locked

    parent = out or _RUNS
    created = [folder for folder in (parent, *parent.parents) if not folder.exists()]
    try:
        try:
            parent.mkdir(parents=True, exist_ok=True)
            if out is None:
                created.insert(0, out := _new_folder(name))
        except OSError as error:
            raise OSError(f"cannot make a folder at {parent}: {error.strerror}") from None
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(out / CHECKPOINT, wait=False))
            except BlockingIOError:
                created.clear()  # The other run needs them, whoever made them.
                raise FileExistsError(f"another run is writing to {out} now") from None
            _check_free(out, resume, overwrite)
            for file in _FILES:
                check_output(out / file)
            yield out
    finally:
        for folder in created:
            with suppress(OSError):  # It goes only if it is empty.
                folder.rmdir()


def save_results(folder: Path, predictor: "Predictor") -> None:
    """Replaces no file until all three are written, and `metrics.json` last."""
    from pyg_tnsf.report.lists import example_lists
    from pyg_tnsf.report.page import render_report
    from pyg_tnsf.utils.files import replacing

    with ExitStack() as stack:
        metrics, report = (stack.enter_context(replacing(folder / n)) for n in (METRICS, REPORT))
        if _had_finished(folder, predictor):  # Its predictor may have observed more since.
            tell("The run had finished, so only its figures and its report are written again.")
        else:
            predictor.save(stack.enter_context(replacing(folder / PREDICTOR)))
        page = render_report(predictor.metrics, example_lists(predictor))
        report.write_text(page, encoding="utf-8")
        write_json(metrics, predictor.metrics)
    if not predictor.metrics["curves"]:  # Nothing was trained, so this is the replaced run's.
        (folder / CHECKPOINT).unlink(missing_ok=True)


def _had_finished(folder: Path, predictor: "Predictor") -> bool:
    # Epochs' wall times travel in the checkpoint, and no other run has the same ones.
    with suppress(OSError, ValueError, LookupError, TypeError):
        saved = json.loads((folder / METRICS).read_bytes())["train_seconds"]
        return saved == predictor.metrics["train_seconds"] != [] and (folder / PREDICTOR).exists()
    return False


def _new_folder(name: str) -> Path:
    numbers = itertools.count(1)
    while True:
        with suppress(FileExistsError):
            (folder := _RUNS / f"{name}-{next(numbers)}").mkdir()
            return folder


def _check_free(folder: Path, resume: bool, overwrite: bool) -> None:
    found = [name for name in _FILES if (folder / name).exists()]
    if overwrite or not found or (resume and CHECKPOINT in found):
        return
    if resume:
        raise FileExistsError(
            f"the run in {folder} has finished, and has no checkpoint to resume from; "
            "--overwrite trains it anew"
        )
    state, remedy = "a finished", ""
    if CHECKPOINT in found and METRICS not in found:
        state, remedy = "an interrupted", "--resume to continue it, "
    raise FileExistsError(
        f"{folder} holds {state} run; give {remedy}--overwrite to replace it, or another --out"
    )
