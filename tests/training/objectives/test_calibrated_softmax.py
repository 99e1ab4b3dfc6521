import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from pyg_tnsf import Echo
from pyg_tnsf.data.generate import generate_events
from pyg_tnsf.engine.batches import Batch
from pyg_tnsf.training.objectives import choose_objective
from pyg_tnsf.training.run import Run
from pyg_tnsf.training.settings import Settings

EVENTS = generate_events(600, 24, bipartite=True)
PER_ROW = {"negatives": "hybrid", "loss": "softmax", "same_source": True, "shared": False}


def objective_of(settings):
    log = SimpleNamespace(**{name: EVENTS[name].numpy() for name in ("src", "dst", "t")})
    log.typed = False
    return choose_objective(settings)(SimpleNamespace(log=log), settings)


def loss(scores, mask, log_prob, shift=0.0, **settings):
    objective = objective_of(Settings(**PER_ROW | settings))
    scores, mask, log_prob = map(torch.as_tensor, (scores, mask, log_prob))
    model = SimpleNamespace(decode=lambda *_: scores, calibrate=lambda _, logits: logits + shift)
    stream = SimpleNamespace(encode=lambda _: (None, None), model=model)
    inputs = SimpleNamespace(pairs=None)
    return objective(stream, Batch(None, inputs, mask, log_prob, torch.zeros(len(mask)))).item()


def softplus(x):
    return math.log1p(math.exp(x))


@pytest.mark.parametrize("past_share", [0.0, 0.25])
def test_the_calibrated_softmax_matches_loops(past_share):
    rng, rows, own = np.random.default_rng(0), 6, 3
    width = own + 2 * bool(past_share)
    scores, probability = rng.normal(size=(rows, 1 + width)), rng.random((rows, width))
    mask = rng.random((rows, width)) < 0.7
    mask[0] = False
    softmax, positive, uniform, weights, past = 0, 0, [], [], []
    for (pos, *neg), kept, chance in zip(scores, mask, probability, strict=True):
        columns = [j for j in range(own) if kept[j]]
        softmax += math.log(math.exp(pos) + sum(math.exp(neg[j]) for j in columns)) - pos
        pos, neg = pos + 0.3, np.add(neg, 0.3)  # Only the cross-entropy sees the calibration.
        positive += softplus(-pos)
        uniform += [softplus(neg[j]) for j in columns]
        weights += [1 / chance[j] for j in columns]
        past.append([softplus(neg[j]) if kept[j] else np.nan for j in range(own, width)])
    negative = (1 - past_share) * np.average(uniform, weights=weights)
    if past_share:
        negative += past_share * np.nanmean(past, axis=0) @ [0.75, 0.25]
    settings = {"calibration": 1.5, "past_share": past_share, "correction": False, "temperature": 1}
    assert loss(scores, mask, np.log(probability), 0.3, **settings) == pytest.approx(
        softmax / rows + 1.5 * (positive / rows + negative)
    )


def test_calibration_weighs_the_samplers_draws_as_uniform_ones():
    settings = Settings(**PER_ROW, gamma=0.5, num_negatives=4, per_time=True)
    sampler = objective_of(settings).samplers[0]
    src, dst, t = (part.numpy() for part in (EVENTS.src, EVENTS.dst, EVENTS.t))
    # An event of a source with a few past partners, which the sampler favours.
    counts = [
        len(set(dst[(src == u) & (t < now)]) - {v}) for u, v, now in zip(src, dst, t, strict=True)
    ]
    row, rng = counts.index(2), np.random.default_rng(0)
    draws = [sampler.draw(src[[row]], dst[[row]], t[[row]], rng) for _ in range(1500)]
    _, drawn, mask, log_prob, _ = map(np.concatenate, zip(*draws, strict=True))
    partners = dst[(src == src[row]) & (t < t[row])]

    def score(nodes):
        return np.where(np.isin(nodes, partners), 3.0, -3.0)

    scores = np.column_stack(
        [np.full(len(drawn), 50.0), score(drawn)]
    )  # The positive costs nothing.
    uniform = np.mean([softplus(s) for s in score(np.setdiff1d(dst, dst[row]))])
    assert np.mean([softplus(s) for s in score(drawn).flat]) > 1.2 * uniform
    found = loss(scores, mask, log_prob, calibration=1.0, past_share=0.0)
    assert found == pytest.approx(uniform, rel=0.05)


def test_past_pairs_are_drawn_beside_the_sources_own_negatives():
    settings = Settings(**PER_ROW, calibration=1.0, past_share=0.1)
    _, sampler, of_newest = objective_of(settings).samplers
    src, dst, t = (part.numpy() for part in (EVENTS.src, EVENTS.dst, EVENTS.t))
    neg_src, neg_dst, *_ = sampler.draw(src[-9:], dst[-9:], t[-9:], np.random.default_rng(0))
    past = set(zip(src[t < t[-9]], dst[t < t[-9]], strict=True))
    assert set(zip(neg_src.flat, neg_dst.flat, strict=True)) <= past
    assert (neg_src != src[-9:, None]).any()
    neg_src, neg_dst, *_ = of_newest.draw(src[-2:], dst[-2:], t[-2:], np.random.default_rng(0))
    born = list(dict.fromkeys(zip(src[t < t[-2]], dst[t < t[-2]], strict=True)))
    assert set(zip(neg_src.flat, neg_dst.flat, strict=True)) <= set(born[int(0.85 * len(born)) :])


def test_a_rows_own_negatives_score_the_same_against_one_copy_of_its_source():
    trainer = Run.prepare(EVENTS, Echo(dim=8), {}).trainer()
    batch, stream = next(trainer.batches.epoch(0)), trainer.stream.on(trainer.train_log)
    own = trainer.settings.num_negatives
    assert batch.inputs.src.size(1) == 1 + own + 2
    scores = trainer.objective.scores
    trainer.model.eval()  # Training adds noise.
    torch.testing.assert_close(scores(stream, batch, own), scores(stream, batch))


@pytest.mark.parametrize(("given", "share", "count"), [({}, 0, 1), ({"past_share": 0.1}, 0.1, 3)])
def test_past_pairs_are_left_out_where_links_seldom_repeat(given, share, count):
    events = generate_events(600, 3000, bipartite=True, repeat_rate=0)
    run = Run.prepare(events, Echo(dim=8), given)
    assert (run.config["past_share"], len(run.trainer().objective.samplers)) == (share, count)
