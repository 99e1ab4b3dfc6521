"""A predictor at work."""

from functools import partial

import numpy as np
import torch
from logs import label, load, untrained_predictor, user_columns
from turns import Options, Report, Rows, alone, seconds, take_turns

from pyg_tnsf import Predictor, TemporalData, fit
from pyg_tnsf.data.generate import generate_events


def serving(options: Options, log: str) -> Rows:
    """Median latencies while the stream goes on, early and late in it. Each event is scored, its
    source gets a `top_k` over all destinations, and then it is observed."""

    def side(model: str, share: float, report: Report) -> None:
        events = load(log, options)
        start, bulk = int(share * len(events)), len(events) // (10 * options.rounds)
        predictor = untrained_predictor(events[:start], model)
        path, singles = options.scratch / f"{share}.safetensors", min(40, bulk // 4)
        for _ in range(options.rounds):
            columns = [
                part.tolist() for part in user_columns(events, slice(start, start + singles))
            ]
            times = [
                (
                    seconds(predictor.score, *event[:3]),
                    seconds(predictor.top_k, event[0], event[2]),
                    seconds(predictor.observe, *event),
                )
                for event in zip(*columns, strict=True)
            ]
            score, top_k, observe = 1e3 * np.median(times, axis=0)
            columns = user_columns(events, slice(start + singles, start := start + singles + bulk))
            report(
                {
                    "Events": predictor.num_events,
                    "Destinations": len(events.dst[:start].unique()),
                    "score (ms)": score,
                    "top_k (ms)": top_k,
                    "observe (ms)": observe,
                    "Bulk observe (events/s)": round(bulk / seconds(predictor.observe, *columns)),
                    "save (ms)": 1e3 * seconds(predictor.save, path),
                    "load (ms)": 1e3 * seconds(Predictor.load, path, "cpu"),
                }
            )

    for model in ("echo", "tgn"):
        results = take_turns({share: partial(side, model, share) for share in (0.15, 0.85)})
        for result in results.values():
            yield {"Log": label(log), "Model": model} | result.medians


def catalogue(options: Options) -> Rows:
    """Echo over a large catalogue: a generated log in which every other event brings a new
    destination. Each `top_k` follows the `observe` of one more."""
    size = 2000 if options.quick else 1_000_000

    def side(report: Report) -> None:
        usual = generate_events(size, size // 10, bipartite=True)
        dst = torch.stack([usual.dst, size + torch.arange(size)], dim=1).ravel()
        events = TemporalData(usual.src.repeat_interleave(2), dst, usual.t.repeat_interleave(2))
        predictor, now = untrained_predictor(events, "echo"), int(usual.t[-1])
        count, exact = len(dst.unique()), seconds(predictor.top_k, 0, exact=True)
        sources = usual.src[-10 * options.batches :].tolist()
        for new, source in enumerate(sources, start=2 * size):
            observe = seconds(predictor.observe, source, new, now := now + 10)
            listed = partial(seconds, predictor.top_k, source, exact=False)
            times = {"top_k": listed(), "new_only": listed(new_only=True), "exact": exact}
            figures = {f"{name} (ms)": 1e3 * took for name, took in times.items()}
            report({"Destinations": count, "observe (ms)": 1e3 * observe} | figures)

    yield alone(side).medians


def shortlist(options: Options, log: str) -> Rows:
    """Echo, trained with its defaults, on evenly spaced events of the last 15% of the log. A hit
    is a true destination among the ten of `top_k`, with nothing filtered out."""

    def side(report: Report) -> None:
        events = load(log, options)
        start, count = int(0.85 * len(events)), 10 if options.quick else 1000
        settings = {"epochs": 1 if options.quick else None, "test_ratio": 0, "rank_queries": 1}
        predictor = fit(events[:start], device="cpu", progress=False, **settings)
        outcomes = []
        for query in np.linspace(start, len(events) - 1, count, dtype=int).tolist():
            predictor.observe(*user_columns(events, slice(predictor.num_events, query)))
            src, (dst,), t, *_ = user_columns(events, slice(query, query + 1))
            exact, listed = (set(predictor.top_k(src, t, exact=e).dst) for e in (True, False))
            outcomes.append(
                (dst in exact, dst in listed, dst in exact & listed, len(exact & listed))
            )
        hits, listed_hits, kept, shared = np.sum(outcomes, axis=0).tolist()
        report(
            {
                "Queries": count,
                "Exact Hits@10 (%)": 100 * hits / count,
                "Shortlist Hits@10 (%)": 100 * listed_hits / count,
                "Exact hits kept (%)": 100 * kept / hits if hits else float("nan"),
                "Exact top ten kept (%)": 10 * shared / count,
            }
        )

    yield {"Log": label(log)} | alone(side).medians
