"""The manual: each page's Python runs as one script, and its commands and links are real.

So do the snippets of release 0.2.0's manual, which `released/` keeps. Never edit those.
"""

import re
import shlex
from pathlib import Path

import pytest
import torch
import typer

import pyg_tnsf
from pyg_tnsf.cli import app
from pyg_tnsf.data.generate import generate_events

ROOT = Path(__file__).parents[1]


def texts_of(*patterns):
    paths = sorted(path for pattern in patterns for path in ROOT.glob(pattern))
    return {path.relative_to(ROOT).as_posix(): path.read_text("utf-8") for path in paths}


MANUAL = texts_of("*.md", "docs/*.md")
PAGES = MANUAL | texts_of("tests/released/snippets-*/*.txt")

# By page, today's or released: what must hold at the script's end, beyond its own assertions.
CLAIMS = {
    "README": ["len(best) == 3"],
    "index": ["len(untried) == 6", "set(untried.src) == {'c0', 'c2'}"],
    "tutorial": ["len(untried) == 6"],
    "types": [
        "set(both.metrics['test']['types']) == {'buy', 'cart'}",
        "len(to_buy) == 5 and to_buy.merge(shop.events('buy'), on=['src', 'dst']).empty",
        "sum(shop.metrics['events'].values()) == (table.action == 'buy').sum()",
        "graph.metrics['test']['ranking']['queries'] == 2 * graph.metrics['events']['test']",
    ],
    "training": ["loss.isfinite()"],
    "evaluation": [
        "len(set(aucs)) == 3",
        "[len(row) for row in ranked['scores']['neg']] == [2, 1, 3]",
    ],
    "node-classification": ["len(set(aucs)) == 5"],
    "tgb": ["[len(row) for row in figures['scores']['neg']] == [2, 1, 3]"],
    "models": ["by_name.metrics['test'] == by_object.metrics['test']"],
    "async-loader": ["batch.t[-1] == loader.data.t[-1]"],
    "extending": ["loaded.metrics['curves'][-1]['loss'] < loaded.metrics['curves'][0]['loss']"],
    "trajectory-memory": ["trajectory.ids.offset.any(1).all()", "loss.isfinite()"],
    "docs/drop-in.md": ["trajectory.ids.offset.any(1).all()", "loss.isfinite()"],
}


class GeneratedTGB:
    """Stands in for TGB's data set, which is a download."""

    def __init__(self, name, root):
        self.data, self.negative_sampler = generate_events(300, 30, bipartite=True), self
        self.data.t = torch.arange(300)
        self.train_mask, self.val_mask, self.test_mask = (self.data.t // 100 == i for i in range(3))
        self.load_val_ns = self.load_test_ns = lambda: None

    def get_TemporalData(self):
        return self.data

    def query_batch(self, src, dst, t, split_mode):
        return [self.data.dst[:5].tolist()] * len(src)


@pytest.fixture
def reader(tmp_path, monkeypatch):
    """What a page's reader has: a log, a download and `torchrun`. Default runs are cut short."""
    monkeypatch.chdir(tmp_path)
    Path("orders.csv").write_text("buyer,shop,paid_at,amount,channel\nann,7,2025-01-01,3.5,web\n")
    shorter = generate_events(1200, 600, bipartite=True)
    monkeypatch.setattr("pyg_tnsf.io.sources.demo_events", lambda: shorter)
    monkeypatch.setattr("tgb.linkproppred.dataset_pyg.PyGLinkPropPredDataset", GeneratedTGB)
    for model in (pyg_tnsf.Echo, pyg_tnsf.TGN):
        monkeypatch.setattr(model, "recipe", model.recipe | {"epochs": 2})
    group_of_one = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}
    for name, value in group_of_one.items():
        monkeypatch.setenv(name, value)
    torch.manual_seed(0)
    yield
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


def snippets_of(page):
    return list(re.finditer(r"^```python\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE))


def run(page):
    names = {"__name__": "__main__"}
    for snippet in snippets_of(page):
        above = "\n" * PAGES[page].count("\n", 0, snippet.start(1))  # Errors name the page's line.
        exec(compile(above + snippet[1], page, "exec"), names)
    return names


@pytest.mark.usefixtures("reader")
@pytest.mark.parametrize("page", list(filter(snippets_of, PAGES)))
def test_a_pages_snippets_run(page):
    names = run(page)
    for claim in CLAIMS.get(page) or CLAIMS.get(Path(page).stem, []):
        assert eval(claim, names), claim
    if page == "docs/extending.md":
        check_the_extensions(**names)


def check_the_extensions(events, counting, remembering, neighborhood, **_):
    src, dst = events.src[-50:], events.dst[-50:]
    counts = ((src[:, None] == events.src) & (dst[:, None] == events.dst)).sum(dim=1)
    ids = map(events.schema.nodes.decode, (src, dst))
    assert counting.score(*ids, counting.last_time + 1).tolist() == counts.tolist()
    assert remembering.metrics["test"]["transductive"]["rnd"]["auc"] > 0.6
    assert neighborhood.neighbor[0].tolist() == [2, 1]


def test_every_documented_command_parses():
    lines = re.findall(r"^pyg-tnsf (.+)", "\n".join(MANUAL.values()), re.MULTILINE)
    assert len(lines) > 20
    for line in lines:
        name, *arguments = shlex.split(line, comments=True)
        typer.main.get_command(app).commands[name].make_context(name, arguments)


def test_the_page_on_commands_names_every_command_and_flag():
    commands, page = typer.main.get_command(app).commands, MANUAL["docs/cli.md"]
    options = [option for command in commands.values() for option in command.params]
    flags = {flag for o in options for flag in o.opts + o.secondary_opts if flag.startswith("--")}
    assert flags - set(re.findall(r"--[a-z-]+", page)) == set()
    assert commands.keys() - set(re.findall(r"^pyg-tnsf (\w+)", page, re.MULTILINE)) == set()


def test_every_link_leads_somewhere():
    for page, text in MANUAL.items():
        for link in re.findall(r"\]\((?!https://)([^)]+)\)", text):
            name, _, anchor = link.partition("#")
            target = (ROOT / page).parent / name if name else ROOT / page
            assert target.is_file(), (page, link)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
                assert anchor in slugs, (page, link)


def test_the_readme_lists_every_page():
    assert [page for page in texts_of("docs/*.md") if f"({page})" not in MANUAL["README.md"]] == []


def test_the_api_reference_has_every_public_name():
    documented = re.findall(r"^::: [\w.]+\.(\w+)$", MANUAL["docs/api.md"], re.MULTILINE)
    assert set(pyg_tnsf.__all__) - set(documented) == set()
