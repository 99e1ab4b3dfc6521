import numpy as np
import pytest
import torch
from torch.nn.functional import softplus
from torch.testing import assert_close

from pyg_tnsf import fit
from pyg_tnsf.data.generate import generate_events
from pyg_tnsf.training.objectives import resolve_settings
from pyg_tnsf.training.objectives.curnm import CurNM
from pyg_tnsf.training.run import Run
from pyg_tnsf.training.trainer import Trainer

EVENTS = generate_events(240, 60, repeat_rate=0.2)
SETTINGS = {"negatives": "curnm", "batch_size": 20, "device": "cpu"}


@pytest.fixture
def trainer(small_model):
    return Run.prepare(EVENTS, small_model("tgn", dropout=0.0), SETTINGS).trainer()


def kept_shares(curnm, aps):
    shares = []
    for epoch, ap in enumerate(aps):
        curnm.start_epoch(epoch, len(aps))
        curnm.batch_aps += [ap - 0.01, ap + 0.01]
        curnm.end_epoch()
        shares.append(curnm.kept_share)
    return shares


def test_the_kept_share_follows_ap_against_the_last_three_epochs(trainer):
    # 0.65 beats the mean but not the last; 0.70 beats the mean of all four but not of three.
    aps = [0.5, 0.7, 0.65, 0.9, 0.7, 0.1, 0.1, 0.1]
    expected = [0.97, 0.94, 0.91, 0.88, 0.91, 0.94, 0.97, 1.0]
    assert kept_shares(trainer.objective, aps) == pytest.approx(expected)
    assert kept_shares(trainer.objective, [0.0]) == [1.0]
    assert kept_shares(trainer.objective, np.linspace(0.2, 0.9, 40))[-3:] == [0.1] * 3


def slow_loss(curnm, stream, batch, epoch):
    log, (w_u, w_v, w_pos, w_n) = stream.log, curnm.gates
    sources, destinations = stream.encode(batch.inputs)
    w, share = min(1, epoch / 10), curnm.kept_share

    def code(*times):
        total = sum(curnm.time_code(torch.tensor(float(t))) for t in times)
        return 1 + (total - total.mean()) / (total.var(correction=0) + 1e-5).sqrt()

    positives, randoms, pool = [], [], []
    for row, (h_u, (h_v, *others)) in enumerate(zip(sources[:, 0], destinations, strict=True)):
        u, now = batch.queries.src[row, 0], batch.queries.t[row]

        def f(h, h_u=h_u):
            return stream.model.decode(h_u[None, None], h[None, None], None).squeeze()

        def last(events, now=now):
            return log.t[events & (log.t < now)].max(initial=0)

        positives.append(softplus(-f(h_v)))
        r_pos = h_v * (w_u(h_u) + w_v(h_v)).sigmoid() * code(now)
        for column in batch.mask[row].nonzero().ravel().tolist():
            h_n, n = others[column], batch.queries.dst[row, 1 + column]
            if column >= 8:
                randoms.append(softplus(f(h_n)))
                continue
            times = last((log.src == u) & (log.dst == n)), last((log.src == n) | (log.dst == n))
            r_n = h_n * (w_pos(r_pos) + w_n(h_n)).sigmoid() * code(*times)
            rp, ip, rn, i_n = f(r_pos), f(h_v - r_pos), f(r_n), f(h_n - r_n)
            hardness = -w * abs(rp - rn) - (2 - w) * abs(i_n - ip)
            orders = [(rp, ip), (i_n, rn), (rp, rn), (i_n, ip)]
            bpr = sum(-(high - low).sigmoid().log() for high, low in orders) / 4
            pool.append((hardness.item(), softplus(f(h_n)), bpr))
    kept = sorted(pool, key=lambda entry: -entry[0])[: round(share * len(pool))]
    _, hard, bpr = (sum(part) / len(kept) for part in zip(*kept, strict=True))
    r = max(share, 0.3)
    return (
        sum(positives) / len(positives)
        + (1 - r) * hard
        + r * sum(randoms) / len(randoms)
        + 0.3 * bpr
    )


@pytest.mark.parametrize(("epoch", "share"), [(1, 1.0), (4, 0.6), (15, 0.15)])
def test_the_loss_and_its_gradients_match_loops(trainer, epoch, share):
    curnm, stream = trainer.objective, trainer.stream.on(trainer.train_log)
    curnm.kept_share = share
    curnm.start_epoch(epoch - 1, 20)
    batch = list(trainer.batches.epoch(0))[5]
    weights = [*curnm.parameters(), *stream.model.encoder.parameters()]
    found, expected = (
        (loss, torch.autograd.grad(loss, weights))
        for loss in (curnm(stream, batch), slow_loss(curnm, stream, batch, epoch))
    )
    assert_close(found, expected, rtol=1e-3, atol=1e-5)


def test_a_pool_is_half_past_partners(trainer):
    log, batch = trainer.train_log, list(trainer.batches.epoch(0))[-1]
    src, dst, t, *_ = batch.queries
    enough = 0
    for u, pool in zip(src[:, 0], dst[:, 1:9], strict=True):
        partners = set(log.dst[(log.src == u) & (log.t < t[0])]) - set(dst[src[:, 0] == u, 0])
        assert len(partners & set(pool)) >= min(len(partners), 4)
        enough += len(partners) >= 4
    assert enough


def test_sources_cache_candidates_only_while_the_share_is_at_most_a_half(trainer):
    curnm = trainer.objective
    curnm.kept_share = 0.52
    trainer.train(0)
    assert (curnm.cache == -1).all()

    last_pools = {
        u: set(pool)
        for batch in trainer.batches.epoch(1)
        for u, pool in zip(batch.queries.src[:, 0], batch.queries.dst[:, 1:9], strict=True)
    }
    curnm.kept_share = 0.4
    trainer.train(1)
    for node, cached in enumerate(curnm.cache.tolist()):
        assert set(cached) <= last_pools.get(node, {-1})

    curnm.start_epoch(2, 9)
    for batch in trainer.batches.epoch(2):
        src, dst, *_ = batch.queries
        assert (dst[:, 1:5] == curnm.cache.numpy()[src[:, 0]]).all()
        assert not (batch.mask.numpy() & (dst[:, 1:] == dst[:, :1])).any()

    curnm.kept_share = 0.49
    assert kept_shares(curnm, [0.02]) == pytest.approx([0.52])
    assert (curnm.cache == -1).all()


def test_the_cache_prefers_high_steady_scores(trainer):
    curnm, queries = trainer.objective, next(trainer.batches.epoch(0)).queries.rows([0])
    source = queries.src[0, 0]
    queries.dst[0, 1:9] = range(8)
    curnm.start_epoch(0, 1)
    curnm.earlier_scores[source, :2] = torch.tensor([[100.0] * 5, [7, -9e3, 9e3, -9e3, 9e3]])
    scores = torch.tensor([[100.0, 100, 0, 100, 500, 0, 100, 100]])
    curnm._cache(queries, scores, torch.arange(8)[None] != 4)
    cached = curnm.cache[source].tolist()
    assert set(cached) == {0, 3, 6, 7}
    assert curnm.cached_scores[source].isfinite().sum(1).tolist() == [
        5 if n == 0 else 1 for n in cached
    ]


def test_a_run_resumes_exactly_with_its_cache(small_model, tmp_path, monkeypatch):
    def run(**more):
        return fit(
            EVENTS, small_model("jodie"), epochs=4, progress=False, **SETTINGS, **more
        ).metrics

    def start_low(curnm, *args, build=CurNM.__init__):
        build(curnm, *args)
        curnm.kept_share = 0.35

    def stop_in_the_third_epoch(trainer, validate=Trainer.validate):
        if len(trainer.curves) == 2:
            raise KeyboardInterrupt
        return validate(trainer)

    monkeypatch.setattr(CurNM, "__init__", start_low)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Trainer, "validate", stop_in_the_third_epoch)
        run(checkpoint=tmp_path / "run")
    assert run(checkpoint=tmp_path / "run", resume=True, prefetch=True)["curves"] == run()["curves"]


@pytest.mark.parametrize(
    ("name", "settings", "reason"),
    [
        ("echo", {}, "reads statistics of the pair"),
        ("tpnet", {}, "reads statistics of the pair"),
        ("tgn", {"loss": "softmax"}, "its own cross-entropy"),
        ("tgn", {"num_negatives": 3}, "its own number of negatives"),
        ("tgn", {"shuffle": True}, "in time order"),
    ],
)
def test_a_pairing_that_cannot_work_is_refused(name, settings, reason, small_model):
    with pytest.raises(ValueError, match=reason):
        fit(EVENTS, small_model(name), **SETTINGS, **settings)


def test_a_recipe_does_not_shuffle_it(small_model):
    model = small_model("tgn")
    model.recipe = {"shuffle": True}
    assert not resolve_settings(model, SETTINGS).shuffle
