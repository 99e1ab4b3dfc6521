import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks need Linux")
FOLDER = Path(__file__).parents[2] / "benchmarks"


def python(*arguments):
    line, env = [sys.executable, *map(str, arguments)], os.environ | {"OMP_NUM_THREADS": "1"}
    return subprocess.run(line, cwd=FOLDER, env=env, capture_output=True, text=True, timeout=900)


def test_every_section_prints_a_table(tmp_path):
    outputs = "--out", tmp_path / "speed.md", "--figure", tmp_path / "epochs.png"
    result = python("run.py", "--quick", *outputs)
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "epochs.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "speed.md").read_text("utf-8") == result.stdout
    sections = result.stdout.split("\n## ")[1:]
    assert {"epochs", "serving", "cli", "scale"} < {section.split()[0] for section in sections}
    for section in sections:
        if not section.startswith("distributed") or len(os.sched_getaffinity(0)) > 1:
            rows = re.findall(r"^\|.*", section, re.MULTILINE)
            assert len(rows) >= 3
            assert len({row.count("|") for row in rows}) == 1
    assert ("TGM's TGN" in result.stdout) != ("TGM is left out" in result.stderr)


def test_sides_alternate_keep_their_memory_apart_and_fail_aloud():
    script = """
import time
from turns import take_turns

def side(size):
    def run(report):
        held = b"x" * size
        report(time.monotonic_ns())
        report(time.monotonic_ns())
    return run

large, small = take_turns({"large": side(10**8), "small": side(1)}).values()
assert large.figures[0] < small.figures[0] < large.figures[1] < small.figures[1]
assert large.peak_mb > small.peak_mb + 90
take_turns({"sound": side(1), "faulty": lambda report: 1 / 0})
"""
    errors = python("-c", script).stderr
    assert "ZeroDivisionError" in errors
    assert errors.endswith("the process for faulty ended early\n")
