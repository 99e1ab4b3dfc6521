import http.client
import json
import re
import runpy
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pyg_tnsf import Predictor, fit, read_events

pytest.importorskip("uvicorn")
SCRIPT = Path(__file__).parents[2] / "examples" / "serve.py"
START = pd.Timestamp("2024-05-01", tz="UTC")


def shop(count, first, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "src": [f"user{i}" for i in rng.integers(12, size=count)],
            "dst": [f"item{i}" for i in rng.integers(9, size=count)],
            "t": first + pd.to_timedelta(np.arange(count) * 60, "s"),
            "price": rng.integers(1, 9, count) / 2,
        }
    )


def test_clients_whose_clocks_disagree_get_the_answers_of_one_ordered_stream(tmp_path, small_model):
    log, path = shop(300, START, 0), tmp_path / "model"
    events = read_events(log, bipartite=True, features=["price"])
    expected = fit(events, small_model("echo"), epochs=1, progress=False)
    expected.save(path)
    server = subprocess.Popen(
        [sys.executable, SCRIPT, path, "--port", "0"],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        running = next(m for line in server.stderr if (m := re.search(r"http://(\S+):(\d+)", line)))
        assert running[1] == "127.0.0.1"

        def call(method, url, body=None):
            connection = http.client.HTTPConnection(running[1], int(running[2]))
            connection.request(method, url, json.dumps(body), {"Content-Type": "application/json"})
            with connection.getresponse() as response:
                answer = response.status, json.load(response)
            connection.close()
            return answer

        def send(rows):
            body = [
                {"src": src, "dst": dst, "t": t.isoformat(), "features": {"price": price}}
                for src, dst, t, price in rows.itertuples(index=False)
            ]
            return call("POST", "/events", body)

        def client(rows):
            taken = 0
            for start in range(0, len(rows), 4):  # Each batch overlaps the one before.
                taken += send(rows[max(start - 2, 0) : start + 4])[1]["taken"]
                assert call("GET", "/top_k?src=user1&k=2")[0] == 200
            return taken

        skews = pd.to_timedelta([-3601, -62, 3, 7204], "s")
        streams = [shop(24, log.t.max() + skew, seed) for seed, skew in enumerate(skews, 1)]
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(client, streams)) == [24] * 4
        status, refusal = send(shop(1, START + pd.DateOffset(years=70), 9))
        assert (status, "absurdly" in refusal["detail"]) == (422, True)

        expected.observe(pd.concat(streams), late="insert")
        assert call("DELETE", "/nodes?node=user3") == (200, {"forgotten": expected.forget("user3")})
        assert b"user3" not in path.read_bytes()
        served = pd.DataFrame(call("GET", "/top_k?src=user1")[1])
        pd.testing.assert_frame_equal(served, expected.top_k("user1"), atol=1e-5)
        send(last := shop(1, START + pd.Timedelta(days=1), 10))
    finally:
        server.send_signal(signal.SIGINT)
        server.communicate(timeout=300)
    assert Predictor.load(path).last_time == last.t[0]


def test_events_and_questions_have_types(tmp_path):
    log, path = shop(100, START, 0).assign(action=["view", "buy"] * 50), tmp_path / "model"
    expected = fit(read_events(log, bipartite=True, edge_type="action"), "recency", rank_queries=0)
    expected.save(path)
    example = runpy.run_path(str(SCRIPT))
    routes = {route.path: route.endpoint for route in example["make_app"](path).routes}
    event = {"src": "user1", "dst": "item2", "t": "2024-05-02T00:00:00Z"}
    with pytest.raises(ValueError, match="edge_type is missing"):
        routes["/events"]([example["Event"](**event)])
    assert routes["/events"]([example["Event"](**event, edge_type="buy")])["taken"] == 1
    expected.observe(**event, edge_type="buy")
    for kind in ("view", "buy"):
        served = routes["/top_k"]("user1", edge_type=kind)
        assert served == expected.top_k("user1", edge_type=kind).to_dict("records")
        score = routes["/score"]("user1", "item2", edge_type=kind)["score"]
        assert score == expected.score("user1", "item2", edge_type=kind)
