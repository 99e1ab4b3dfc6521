from functools import partial

import numpy as np
import pytest
import torch

from pyg_tnsf import HybridNegativeSampler, Negatives, NegativeSampler, TemporalDataLoader, fit
from pyg_tnsf.data.generate import generate_events

EVENTS = generate_events(300, 30)


class PopularSampler(NegativeSampler):
    def sample(self, src, dst, t, rng):
        drawn = rng.choice(self.data.dst.numpy(), (len(src), self.num_negatives))
        return Negatives(src[:, None].repeat(self.num_negatives, axis=1), drawn)


def test_a_sampler_of_one_method_works_alone():
    batch = PopularSampler(EVENTS, 3)(EVENTS[:10])
    assert torch.equal(batch.neg_src, batch.src.repeat_interleave(3))
    assert batch.neg_mask.tolist() == [True] * 30
    assert batch.neg_log_prob.tolist() == [0] * 30
    assert set(batch.n_id.tolist()) == set(
        torch.cat([batch.src, batch.dst, batch.neg_dst]).tolist()
    )


@pytest.mark.parametrize("name", ["echo", "tgn"])
def test_in_fit_it_is_asked_about_each_training_event_and_knows_no_other(name, small_model):
    calls = []

    class Recording(PopularSampler):
        def sample(self, src, dst, t, rng):
            calls.append((self.data.num_events, dst))
            return super().sample(src, dst, t, rng)

    sampler = partial(Recording, num_negatives=2)
    metrics = fit(EVENTS, small_model(name), negatives=sampler, epochs=1, progress=False).metrics
    known, asked = zip(*calls, strict=True)
    assert set(known) == {metrics["events"]["train"]}
    asked = asked[name == "echo" :]  # Echo first takes a sample, to set its scales.
    # Events of one time may come in any order.
    t, dst = EVENTS.t[: known[0]].tolist(), EVENTS.dst[: known[0]].tolist()
    assert sorted(zip(t, np.concatenate(asked), strict=True)) == sorted(zip(t, dst, strict=True))
    assert metrics["config"]["negatives"] == "Recording"


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda src: Negatives(src, src), r"shape \[B, K\]"),
        (lambda src: Negatives(src[:, None], src[:, None], np.ones(1)), r"shape \[B, K\]"),
        (lambda src: Negatives(src[:, None], -1 - src[:, None]), "negative node id"),
        (lambda src: Negatives(src[1:, None], src[1:, None]), "rows for"),
    ],
)
@pytest.mark.parametrize("in_fit", [False, True])
def test_a_wrong_answer_is_refused(answer, message, in_fit, small_model):
    class Wrong(NegativeSampler):
        def sample(self, src, dst, t, rng):
            return answer(src)

    use = partial(fit, model=small_model("tgn"), negatives=Wrong, epochs=1, progress=False)
    with pytest.raises(ValueError, match=message):
        (use if in_fit else Wrong(EVENTS))(EVENTS)


def test_fit_refuses_a_sampler_that_already_knows_the_whole_log(small_model):
    with pytest.raises(ValueError, match="ready-made"):
        fit(EVENTS, small_model("tgn"), negatives=PopularSampler(EVENTS), progress=False)


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("persistent", [False, True])
def test_worker_processes_draw_fresh_negatives_that_a_seed_repeats(persistent):
    def two_epochs():
        torch.manual_seed(0)
        twice = EVENTS[list(range(20)) * 2]  # Each worker gets the same batch.
        options = {"num_workers": 2, "persistent_workers": persistent}
        loader = TemporalDataLoader(twice, 20, transform=HybridNegativeSampler(EVENTS), **options)
        return [tuple(batch.neg_dst.tolist()) for _ in range(2) for batch in loader]

    drawn = two_epochs()
    assert len(set(drawn)) == 4
    assert drawn == two_epochs()
