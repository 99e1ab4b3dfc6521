"""The command line. Commands import the library inside their bodies, so that help is instant."""

import atexit
import gc
from typing import Annotated

import typer

from pyg_tnsf import __version__
from pyg_tnsf.cli.calibrate import calibrate
from pyg_tnsf.cli.classify import classify
from pyg_tnsf.cli.evaluate import evaluate
from pyg_tnsf.cli.events import events
from pyg_tnsf.cli.explain import explain
from pyg_tnsf.cli.forget import forget
from pyg_tnsf.cli.ids import ids
from pyg_tnsf.cli.inspect import inspect
from pyg_tnsf.cli.messages import with_plain_messages
from pyg_tnsf.cli.observe import observe
from pyg_tnsf.cli.predict import predict
from pyg_tnsf.cli.reproduce import reproduce
from pyg_tnsf.cli.score import score
from pyg_tnsf.cli.similar import similar
from pyg_tnsf.cli.train import train
from pyg_tnsf.cli.update import update

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    inspect,
    train,
    predict,
    explain,
    similar,
    score,
    observe,
    events,
    ids,
    forget,
    calibrate,
    update,
    evaluate,
    classify,
    reproduce,
):
    app.command()(with_plain_messages(_command))


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"pyg-tnsf {__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Temporal link prediction, from event log to top-k. Try: pyg-tnsf train demo"""


def main() -> None:
    # torch and PyG make many lasting objects. Searching them for cycles, while they load and
    # again at exit, would be much of a short command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    app(prog_name="pyg-tnsf")
