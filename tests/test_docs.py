"""The documentation's Python snippets, each page run as one script."""

import re
from pathlib import Path

import pytest
import torch

# With what must be true of the script's names at its end, beyond the page's own assertions.
PAGES = {
    "README.md": ["len(best) == 3"],
    "docs/training.md": ["loss.isfinite()", "(neighborhood.e_id[0] == [1, 0]).all()"],
    "docs/tutorial.md": ["len(untried) == 6", "set(untried.src) == {'c0', 'c2'}"],
    "docs/serving.md": [],
    "docs/scale.md": [],
    "docs/extending.md": [
        "loaded.metrics['curves'][-1]['loss'] < loaded.metrics['curves'][0]['loss']"
    ],
    "docs/trajectory-memory.md": [
        "type(memory).__module__.startswith('torch_geometric')",
        "trajectory.ids.offset.any(1).tolist() == [True] * 50",
        "loss.isfinite()",
    ],
}


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_snippets_run(page, tmp_path, monkeypatch):
    text = (Path(__file__).parents[1] / page).read_text("utf-8")
    snippets = list(re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
    assert snippets
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    names = {"__name__": "__main__"}
    for snippet in snippets:
        above = "\n" * text.count("\n", 0, snippet.start(1))  # so that errors name the page's line
        exec(compile(above + snippet[1], page, "exec"), names)
    for claim in PAGES[page]:
        assert eval(claim, names), claim
