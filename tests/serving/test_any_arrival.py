"""A predictor is a function of its weights and its set of events, whatever happens to it."""

import copy
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pyg_tnsf
from pyg_tnsf import Predictor, fit, read_events
from pyg_tnsf.models.registry import MODELS

pytestmark = pytest.mark.filterwarnings("ignore:none of the ids", "ignore:.* is a new type")
PACKAGE = str(Path(pyg_tnsf.__file__).parent)
COLUMNS = ["src", "dst", "t", "price", "edge_type"]
IDS = [f"n{i}" for i in range(16)]
TYPES = ["view", "buy", "share", "refund"]  # Training sees only the first two.


def some_events(rng, count, times, nodes=IDS, types=()):
    src, dst = rng.choice(nodes, (2, count)).tolist()
    t, price = (
        rng.integers(*times, count).tolist(),
        rng.integers(1, 3, count).astype(float).tolist(),
    )
    kinds = [rng.choice(types, count).tolist()] if types else []
    return list(zip(src, dst, t, price, *kinds, strict=True))


def frame(events):
    return pd.DataFrame(events, columns=COLUMNS[: len(events[0]) if events else 4])


def columns(events):
    table = frame(events)
    return table.src, table.dst, table.t, table[["price"]], table.get("edge_type")


def give(predictor, events, **rules):
    return predictor.observe(*columns(events), **rules)


def interrupted(action, lines):
    """Whether the action was still running after so many of the package's lines, and stopped."""

    def trace(frame, event, _):
        nonlocal lines
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        lines -= event == "line"
        # Leaving a `with` block has a line of its own, at which no real signal can strike.
        if lines < 0 and frame.f_code.co_name != "locked":
            raise KeyboardInterrupt
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous)
    return False


class Life:
    """A predictor, beside a plain list of the events that it should hold."""

    def __init__(self, model, undirected, seed, path, types=(), **settings):
        self.rng, self.path, self.undirected = np.random.default_rng(seed), path, undirected
        self.events = some_events(self.rng, 120, (100, 160), IDS[:10], types[:2])
        self.types, self.erased = types, set()
        reading = {"undirected": undirected, "edge_type": "edge_type" if types else None}
        log = read_events(frame(self.events), features=["price"], bipartite=False, **reading)
        settings |= {"epochs": 1, "batch_size": 8, "rank_queries": 0, "progress": False}
        self.predictor = fit(log, model, **settings)
        self.fitted = copy.deepcopy(self.predictor)

    def draw(self, count, times):
        return some_events(self.rng, count, times, types=self.types)

    def some_types(self, count):
        held = sorted({*TYPES[:2], *(event[-1] for event in self.events)}) if self.types else None
        return held and self.rng.choice(held, count)

    @property
    def last(self):
        return max((event[2] for event in self.events), default=100)

    def kinds(self, events):
        return Counter((*sorted(e[:2]), *e[2:]) if self.undirected else tuple(e) for e in events)

    def attempt(self, action, outcome):
        """Does the action, which a third of the time is interrupted somewhere."""
        lines = int(np.exp(self.rng.uniform(1, 7))) if self.rng.random() < 1 / 3 else 10**9
        stopped = interrupted(action, lines) if lines < 10**9 else action() and False
        table = self.predictor.events()[COLUMNS[: 5 if self.types else 4]]
        held = self.kinds(table.itertuples(index=False))
        if held == self.kinds(outcome):
            self.events = outcome
        else:
            assert stopped
            assert held == self.kinds(self.events)
        return stopped

    def observe(self):
        back, count = self.rng.choice([0, 0, 3, 12, 200]), self.rng.choice([1, 2, 7, 30])
        new = self.draw(count, (self.last - back, self.last + 4))
        self.attempt(lambda: give(self.predictor, new, late="insert"), self.events + new)

    def observe_or_drop(self):
        new = self.draw(6, (self.last - 3, self.last + 3))
        kept = [event for event in new if event[2] >= self.last or not self.events]
        self.attempt(lambda: give(self.predictor, new, late="drop"), self.events + kept)

    def resend(self):
        sent = self.events[-12:] + self.draw(2, (self.last - 1, self.last + 2))
        new = list((self.kinds(sent) - self.kinds(self.events)).elements())
        rules = {"late": "insert", "repeats": "skip"}
        self.attempt(lambda: give(self.predictor, sent[::-1], **rules), self.events + new)

    def forget_node(self):
        node = str(self.rng.choice(IDS))
        kept = [event for event in self.events if node not in event[:2]]
        if self.attempt(lambda: self.predictor.forget(node), kept):
            self.predictor.forget(node)
        self.events = kept
        self.erased.add(node)

    def forget_times(self):
        if self.rng.random() < 0.5:
            time = self.last - int(self.rng.choice([2, 5, 5, 1000]))
            kept, rule = [event for event in self.events if event[2] <= time], {"after": time}
        else:
            time = self.last - int(self.rng.choice([5, 40, 60]))
            kept, rule = [event for event in self.events if event[2] >= time], {"before": time}
        self.attempt(lambda: self.predictor.forget(**rule), kept)

    def forget_type(self):
        kind, time = str(self.rng.choice(TYPES)), self.last + int(self.rng.choice([9, -10]))
        kept = [event for event in self.events if event[-1] != kind or event[2] >= time]
        self.attempt(lambda: self.predictor.forget(before=time, edge_type=kind), kept)

    def ask(self):
        t, types = self.last + self.rng.choice([1, 0, -2, -30]), self.some_types(3)
        self.attempt(lambda: len(self.predictor.top_k(IDS[:3], t, edge_type=types)), self.events)

    def try_events(self):
        events = columns(self.draw(5, (self.last - 2, self.last + 5)))
        self.attempt(lambda: len(self.predictor.score_events(*events, rivals=2)), self.events)

    def save_and_load(self):
        self.predictor.save(self.path)
        self.predictor = Predictor.load(self.path, "cpu")

    def check(self):
        given_once = copy.deepcopy(self.fitted)
        given_once.forget(self.erased or [])
        given_once.forget(after=0)
        give(given_once, sorted(self.events, key=lambda event: event[2]))
        src, dst = self.rng.choice([*IDS, "stranger"], (2, 40))
        t = self.last + self.rng.choice([5, 0, -1, -20] if self.rng.random() < 0.3 else [5, 0], 40)
        if self.rng.random() < 0.4:  # Then the latest changes may still be waiting.
            t = np.minimum(t, self.last - self.rng.choice([0, 3]))
        both, types = (self.predictor, given_once), self.some_types(40)
        found, expected = (p.score(src, dst, t, types) for p in both)
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
        asked = {"edge_type": self.some_types(2), "new_only": bool(self.types)}
        found, expected = (p.top_k(IDS[:2], k=99, **asked) for p in both)
        assert sorted(found.dst) == sorted(expected.dst)
        if not list(self.predictor.model.parameters()):  # A rule's many ties are exact.
            assert found.equals(expected)
            assert self.predictor.similar().equals(given_once.similar())
        assert sorted(self.predictor.schema.types.names) == sorted(given_once.schema.types.names)


TYPED = {"types": TYPES}
LIVES = [
    *((name, undirected, {}) for name in MODELS for undirected in (False, True)),
    *((name, False, TYPED) for name in ("echo", "tetgn", "tpnet", "cooccurrence")),
    *((name, False, TYPED | {"both_directions": True}) for name in ("echo", "tgn", "recency")),
    ("tgat", True, TYPED),
]


@pytest.mark.parametrize(("name", "undirected", "options"), LIVES)
def test_scores_equal_those_of_the_surviving_events_given_once_in_order(
    name, undirected, options, small_model, tmp_path, monkeypatch
):
    # Small enough that short logs meet every way of going back.
    monkeypatch.setattr("pyg_tnsf.serving.live.REACH", 24)
    monkeypatch.setattr("pyg_tnsf.history.tracker.BLOCK", 8)
    monkeypatch.setattr("pyg_tnsf.history.journal._MERGED", 2)
    seed = [int(undirected), list(MODELS).index(name)]
    life = Life(small_model(name), undirected, seed, tmp_path / "model", **options)
    frequent = [life.observe, life.observe, life.ask, life.ask, life.resend, life.try_events]
    rare = [life.observe_or_drop, life.forget_node, life.forget_times, life.save_and_load]
    rare += [life.forget_type] if life.types else []
    for step in range(1, 49):
        life.rng.choice(2 * frequent + rare)()
        if step % 4 == 0:
            life.check()


@pytest.mark.parametrize(("name", "types"), [("echo", TYPES), ("tetgn", ())])
def test_an_interrupt_at_any_line_leaves_all_or_nothing(
    name, types, small_model, tmp_path, monkeypatch
):
    monkeypatch.setattr("pyg_tnsf.serving.live.REACH", 8)
    life = Life(small_model(name), False, 0, tmp_path / "model", types)
    new, predictor = life.draw(20, (life.last - 2, life.last + 4)), life.predictor
    pairs = np.repeat(IDS, 3), IDS * 3, life.last + 9, life.some_types(1)
    before, nodes = predictor.score(*pairs), predictor.schema.to_dict()
    lines = 0
    while interrupted(lambda: give(predictor, new, late="insert"), lines := lines + 7):
        if predictor.num_events > len(life.events):  # Only its last line was left.
            break
        assert predictor.schema.to_dict() == nodes
        np.testing.assert_array_equal(predictor.score(*pairs), before)
    assert lines > 300
    give(life.fitted, new, late="insert")
    np.testing.assert_array_equal(predictor.score(*pairs), life.fitted.score(*pairs))
