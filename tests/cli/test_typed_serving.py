from pathlib import Path

import pandas as pd
import pytest

from pyg_tnsf import Predictor, fit, read_events
from pyg_tnsf.data import generate_shop_events


@pytest.fixture
def shop():
    """A rule on a generated shop's log, saved as `model`, with `later.csv` beside it."""
    table = fit(generate_shop_events(900, 10, 25), "edgebank", rank_queries=0).events()
    table = table.rename(columns={"edge_type": "action"})
    first = table.t < table.t[800]
    table[~first].to_csv("later.csv", index=False)
    events = read_events(table[first], edge_type="action", bipartite=True)
    (predictor := fit(events, "recency_popularity", rank_queries=0)).save("model")
    return predictor


def text(frame):
    return frame.to_csv(index=False, lineterminator="\n")


def test_questions_take_a_type(cli, shop):
    def csv(line):
        command, *options = line.split()
        return cli(command, "model", *options).stdout

    cli("predict", "model", "--all-sources", error="(--type): 'buy', 'cart', 'view'")
    expected = shop.top_k(new_only=True, edge_type="buy")
    assert csv("predict --all-sources --new-only --type buy") == text(expected)
    assert csv("predict --all-destinations --type cart") == text(shop.top_sources(edge_type="cart"))
    expected = shop.similar(edge_type=["buy", "cart"])
    assert csv("similar --all-destinations --type buy --type cart") == text(expected)
    assert csv("events --type buy") == text(shop.events("buy"))
    assert csv("ids --side dst --type buy").count("\n") == 1 + len(shop.destinations(None, "buy"))
    assert csv("score --type buy") == text(shop.score_events(edge_type="buy"))
    assert csv("score later.csv") == text(shop.score_events("later.csv"))
    cli("score", "model", "later.csv", "--type", "buy", error="does not apply with DATA")

    Path("scored.csv").write_text(csv("predict --pairs later.csv"))
    scored = pd.read_csv("scored.csv")
    assert scored.edge_type.equals(pd.read_csv("later.csv").action)
    assert scored.score.tolist() == pytest.approx(shop.score("later.csv"))
    cli("predict", "model", "--pairs", "later.csv", "--type", "buy", error="types of its own")


def test_changes_take_types(cli, shop):
    assert "MRR" in cli("evaluate", "model", "later.csv").stdout
    cli("observe", "model", "later.csv")
    cli("forget", "model", "--type", "veiw", error="--type names 'veiw'")
    cli("forget", "model", "--type", "view")
    shop.observe("later.csv")
    assert Predictor.load("model").events().equals(shop.events(["buy", "cart"]))
    cli("calibrate", "model", "--within", 5, error="say which type")
