"""From format version 1, of releases 0.1 and 0.2, to version 2."""

from hashlib import blake2b
from typing import Any

import numpy as np
import torch

from pyg_tnsf.migrations import version_1_features as features
from pyg_tnsf.migrations.version_1_inputs import echo_statistics, fingerprint, measure_profile

_ECHO_RECIPE = {
    "negatives": "hybrid",
    "num_negatives": 12,
    "calibration": 2.0,
    "past_share": 0.1,
    "steps": 2000,
    "epoch_events": None,
    "lr": 5e-3,
    "weight_decay": 0.01,
    "average": 0.1,
}


def predictor(saved: dict[str, Any]) -> dict[str, Any]:
    """Version 1 held its events on the model's clock, and no names of statistics."""
    stream = saved["stream"]
    schema = features.schema(saved["schema"], stream["x"], fitted=True)
    profile = _with_statistics(stream["profile"], stream["model"], stream["options"])
    profile = features.profile(profile, schema["features"])
    t = _own_times(stream["t"].numpy(), profile, saved["last_time"])
    learned = _learned(saved, t)
    profile["repeat_share"] = _repeat_share(stream, t, learned["until"])
    offers_past_partners = stream["model"] in ("popularity", "recency_popularity")
    return {
        "model": {
            "name": stream["model"],
            "options": stream["options"] | ({"new_only": False} if offers_past_partners else {}),
            "state": _weights(stream["state"], stream["model"]),
            "step_size": stream["step_size"],
            # Its memory took tied events in order of arrival, so with any it is built again.
            "position": stream["position"] if np.diff(t).all() else 0,
        },
        "profile": profile,
        "events": {name: stream[name] for name in ("src", "dst", "msg")}
        | {"t": torch.from_numpy(t)},
        "nodes": {"keys": _keys(schema["nodes"]), "x": stream["x"], "trained": saved["trained"]},
        "schema": schema,
        "learned": learned,
        "metrics": _metrics(saved["metrics"]),
    }


def checkpoint(saved: dict[str, Any], events: Any, used: np.ndarray, data: str) -> dict[str, Any]:
    """Version 1 held no profile, only a checksum of the log as that profile put it on a clock.

    Args:
        events: The log on which the run is to go on, as `read_events` gives it.
        used: The rows of it that training uses.
        data: Today's checksum of it, which the checkpoint gets if its own one fits the log.
    """
    (of_edges, msg), (of_nodes, x) = (features.of_log(events, key) for key in ("msg", "x"))
    identity, profile = saved["identity"], measure_profile(events, used, msg, x)
    if identity["data"] == fingerprint(events, profile, msg, x):
        identity = identity | {"data": data}
        profile = _with_statistics(profile, identity["model"], identity["model_options"])
        profile = features.profile(profile, of_edges)
    inputs = {"profile": profile, "features": of_edges, "node_features": of_nodes}
    trainer, model = saved["trainer"], identity["model"]
    trainer |= {key: _weights(trainer[key], model) for key in ("weights", "best_weights")}
    # Its validation MRR was among random rivals, and would beat that of every later epoch.
    if identity.get("stop_on", "all") != "rnd":
        curves = [c | {"score": c["score"] and c["score"] - 1} for c in trainer["curves"]]
        trainer = trainer | {"curves": curves}
    return {"identity": identity, "inputs": inputs, "trainer": trainer}


def defaults(identity: dict[str, Any]) -> dict[str, Any]:
    """Echo was a wider network with another recipe."""
    if identity["model"] != "echo":
        return {}
    options = {"dim": 256, "hidden_dim": 128}.items() & identity["model_options"].items()
    return {"model": "echo", "recipe": _ECHO_RECIPE, "options": dict(sorted(options))}


def log(saved: dict[str, Any]) -> dict[str, Any]:
    """The schema of a log that torch saved, which is given with the log's `x`."""
    return {"schema": features.schema(saved["schema"], saved["x"], fitted=False)}


def _weights(state: dict[str, Any], model: str) -> dict[str, Any]:
    """Echo did not centre its statistics."""
    scales = ("node_scale", "pair_scale") if model == "echo" and state else ()
    return state | {f"{name}.shift": torch.zeros_like(state[f"{name}.gain"]) for name in scales}


def _learned(saved: dict[str, Any], t: np.ndarray) -> dict[str, Any]:
    """Training had the first so many events, not counting those of the nodes hidden from it."""
    src, dst = (saved["stream"][name].numpy() for name in ("src", "dst"))
    trained = np.flatnonzero(saved["trained"].numpy())
    usable = np.flatnonzero(np.isin(src, trained) & np.isin(dst, trained))
    last = usable[saved["metrics"]["events"]["train"] - 1]
    return {"until": t[last].item(), "undone": [], "pinned": len(saved["trained"])}


def _metrics(metrics: dict[str, Any]) -> dict[str, Any]:
    """Version 1 ranked among all destinations, and its default was a sample past 25,000."""
    config = metrics["config"]
    if config["rank_candidates"] == 25_000:
        config = config | {"rank_candidates": None}
    return metrics | {"config": config, "data": None, "version": None}


def _repeat_share(stream: dict[str, Any], t: np.ndarray, until: float) -> float:
    pairs = (stream["src"].numpy() << 32 | stream["dst"].numpy())[t <= until]
    _, first, pair = np.unique(pairs, return_index=True, return_inverse=True)
    return float((t[first[pair]] < t[: len(pairs)]).mean())


def _with_statistics(
    profile: dict[str, Any], model: str, options: dict[str, Any]
) -> dict[str, Any]:
    if model != "echo":
        return profile
    width = len(profile["msg_axes"]) * options["edge_features"]
    return profile | {"statistics": echo_statistics(width)}


def _own_times(clock: np.ndarray, profile: dict[str, Any], last: int | float) -> np.ndarray:
    """For each time on the clock, the one with the fewest digits that gives exactly it."""
    origin, unit = profile["origin"], profile["unit"]
    clock, of_event = np.unique(clock, return_inverse=True)
    elapsed = clock * unit
    nearby = [elapsed + step * np.spacing(elapsed) for step in (0, 1, -1, 2, -2)]
    is_whole = np.allclose(elapsed, np.rint(elapsed), rtol=1e-15, atol=0)
    if isinstance(origin, int) and is_whole:
        guesses = [origin + np.rint(each).astype(np.int64) for each in nearby]
    else:
        guesses = [(origin + elapsed).round(digits) for digits in range(13)]
        guesses += [origin + each for each in nearby]
    t = np.select([(guess - origin) / unit == clock for guess in guesses], guesses, guesses[-5])
    t[-1] = last
    return np.maximum.accumulate(t.clip(max=last))[of_event]


def _keys(nodes: dict[str, Any]) -> torch.Tensor:
    digests = bytearray().join(
        blake2b(f"{space}:{name}".encode(errors="surrogatepass"), digest_size=8).digest()
        for space, name in zip(nodes["spaces"], nodes["ids"], strict=True)
    )
    return torch.from_numpy(np.frombuffer(digests, dtype="<i8").astype(np.int64))
