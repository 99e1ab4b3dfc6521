import pandas as pd
import pytest
from typer.testing import CliRunner

from pyg_tnsf.cli import app
from pyg_tnsf.data.generate import generate_events


@pytest.fixture(scope="session")
def cli():
    """Runs a command that must succeed or, given `error`, fail with that in one line."""

    def run(*args, error=None):
        result = CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
        assert result.exit_code == (1 if error else 0), result.output
        if error:
            last = result.stderr.splitlines()[-1]
            assert last.startswith("Error: ")
            assert error in last
            assert not result.stdout
        return result

    return run


@pytest.fixture(scope="session")
def logs(tmp_path_factory):
    """A folder with a generated `log.csv` and the `later.csv` that follows it."""
    events, folder = generate_events(700, 45, bipartite=True), tmp_path_factory.mktemp("logs")
    frame = pd.DataFrame(
        {
            "src": [f"u{node}" for node in pd.factorize(events.src.numpy())[0]],
            "dst": [f"{node:03}" for node in pd.factorize(events.dst.numpy())[0]],
            "time": events.t.numpy() + range(700),
            "flag": events.y.numpy(),
        }
    )
    frame[:600].to_csv(folder / "log.csv", index=False)
    frame[600:].to_csv(folder / "later.csv", index=False)
    return folder


@pytest.fixture(scope="session")
def trained(cli, logs, tmp_path_factory):
    """A finished run's folder, for reading only."""
    folder = tmp_path_factory.mktemp("trained")
    cli("train", logs / "log.csv", "--epochs", 1, "--out", folder)
    return folder


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
