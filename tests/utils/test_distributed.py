"""Two processes on loopback. Run as a script, this file is one of them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist

from pyg_tnsf import fit, fit_tgb
from pyg_tnsf.data.generate import generate_events
from pyg_tnsf.engine.lookup import Lookup
from pyg_tnsf.models.baselines import Recency
from pyg_tnsf.models.registry import create_model
from pyg_tnsf.nn.id_table import IDTable
from pyg_tnsf.training.run import Run
from pyg_tnsf.utils import storage
from pyg_tnsf.utils.distributed import ALONE, GradientMean, Team

EVENTS = generate_events(500, 40, num_features=2)
NARROW = {"dim": 8, "time_dim": 4}
NO_DROPOUT = NARROW | {"neighbors": 3, "dropout": 0.0}
# Runs that divide rows and have no dropout, so that two processes take the steps of one.
EXACT = {
    "shared softmax": ("jodie", NARROW),
    "calibrated softmax": ("echo", {"shuffle": False}),
    "curnm": ("jodie", NARROW | {"negatives": "curnm"}),
    "cross-entropy": ("dyrep", NARROW | {"negatives": "ens"}),
    "neighbours": ("tgat", NO_DROPOUT),
    "sketches": ("tpnet", NO_DROPOUT),
    "fewer rows than processes": ("jodie", NARROW | {"batch_size": 1, "val_ratio": 0.8}),
}
WHOLE = {"echo": {}, "tgn": NARROW, "tetgn": NARROW | {"negatives": "curnm"}, "recency": {}}


def gradients(team, name, options):
    """Each step's loss and gradient, along weights that never move."""
    settings = {"batch_size": 90} | options
    own = {key: settings.pop(key) for key in options.keys() & NO_DROPOUT.keys()}
    run = Run.prepare(EVENTS, create_model(name, own), settings)
    trainer, steps = run.trainer(team), []
    if name == "echo":
        trainer.model.noise = 0.0  # Like dropout, it is drawn by each process for its own rows.
    parameters = trainer.optimizer.param_groups[0]["params"]
    trainer.optimizer.step = lambda: steps.append(
        torch.cat([p.grad.flatten() for p in parameters if p.grad is not None])
    )
    return trainer.train(0), torch.cat(steps)


def table_gradients(team, ids_by_rank):
    """A growing sparse table, a layer that only the second process uses, and an unused one."""
    torch.manual_seed(0)
    table, layers = IDTable(4, 3, sparse=True), [torch.nn.Linear(3, 1) for _ in range(2)]
    loss = torch.zeros(())
    for rank in range(2) if team is ALONE else [team.rank]:
        if ids := ids_by_rank[rank]:
            rows = table(torch.tensor(ids))
            part = (layers[0](rows) if rank else rows).square().sum() / (2 if team is ALONE else 1)
            part.backward()
            loss += part.detach()
    modules = torch.nn.ModuleList([table, *layers])
    loss = GradientMean(team, modules)(loss)
    assert table.offset.grad.is_sparse
    return [loss, *(None if p.grad is None else p.grad.to_dense() for p in modules.parameters())]


def whole_run(name, folder, rank):
    options = WHOLE[name] | ({"epochs": 2, "batch_size": 50} if name != "recency" else {})
    predictor = fit(EVENTS, name, checkpoint=folder / f"{name}-{rank}", **options)
    return {
        "weights": dict(predictor.model.state_dict()),
        "figures": {key: predictor.metrics[key] for key in ("val", "test", "baselines", "curves")},
        "processes": predictor.metrics["config"]["processes"],
        "scores": predictor.top_k(0, k=5).score.tolist(),
    }


def evaluation(team):
    """The figures of an untrained memory model, and how many pairs were looked up for them."""
    trainer = Run.prepare(EVENTS, create_model("tgn", NARROW), {"batch_size": 10}).trainer(team)
    pairs, look_up = [], Lookup.__call__

    def counted(self, queries, *rest):
        pairs.append(queries.dst.size)
        return look_up(self, queries, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Lookup, "__call__", counted)
        return [trainer.validate(), trainer.validate()], sum(pairs)


def errors(folder, rank):
    class Broken(Recency):
        def decode(self, src, dst, pairs):
            return super().decode(src, dst, pairs) * (1 if rank else np.nan)

    found = []
    for call in (
        lambda: fit(EVENTS, seed=rank),
        lambda: fit(EVENTS[rank:], "recency"),
        lambda: fit(EVENTS, checkpoint=None if rank else folder / "missing" / "checkpoint"),
        lambda: fit(EVENTS, resume=not rank),
        lambda: fit(EVENTS, Broken()),
    ):
        with pytest.raises((ValueError, OSError, FloatingPointError)) as caught:
            call()
        found.append(str(caught.value))
    return found


def benchmark_figures():
    sys.path.append(str(Path(__file__).parents[1] / "tasks"))
    from test_tgb import GeneratedDataset

    return fit_tgb(GeneratedDataset(), "recency").metrics["tgb"]


TABLE_IDS = [[[0, 1, 1], [1, 6]], [[], [2]]]


def on_a_gpu_host(folder, rank):
    """Simulated: a group with no named backend gets one for CUDA alone. Gloo stands in for NCCL."""
    with pytest.MonkeyPatch.context() as patch:
        gpu = torch.device("cuda")
        patch.setattr(torch._C, "_get_accelerator", lambda: gpu)  # What torch asks before 2.14.
        patch.setattr(torch.accelerator, "current_accelerator", lambda *_, **__: gpu)
        patch.setitem(dist.Backend.default_device_backend_map, "cuda", "gloo")
        dist.init_process_group(None, (folder / "gpu-store").as_uri(), world_size=2, rank=rank)
    with pytest.raises(RuntimeError, match=r"No backend type .* cpu"):
        dist.all_reduce(torch.zeros(1))
    found = whole_run("tetgn", folder / "gpu-host", rank)["figures"]
    dist.destroy_process_group()
    return found


def work(rank, folder):
    found = {"alone": {}} if rank else {"alone": {"tgb": benchmark_figures()}}
    dist.init_process_group("gloo", (folder / "store").as_uri(), world_size=2, rank=rank)
    team = Team.current()
    found |= {
        "gradients": {case: gradients(team, *EXACT[case]) for case in EXACT},
        "tables": [table_gradients(team, ids) for ids in TABLE_IDS],
        "runs": {name: whole_run(name, folder, rank) for name in WHOLE},
        "evaluation": evaluation(team),
        "errors": errors(folder, rank),
        "tgb": benchmark_figures(),
    }
    if rank:  # Calls that only one process makes must not wait for the other.
        predictor = fit(EVENTS, "recency", distributed=False)
        predictor.evaluate(0, 1, predictor.last_time + 1, np.zeros((1, 2)))
        found["alone"]["processes"] = predictor.metrics["config"]["processes"]
    dist.destroy_process_group()
    found["gpu host"] = on_a_gpu_host(folder, rank)
    storage.save(folder / f"found-{rank}", "test", found)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    (folder / "gpu-host").mkdir()
    loopback = "lo" if sys.platform == "linux" else "lo0"
    env = os.environ | {"GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"}
    command = [sys.executable, __file__, folder]
    workers = [subprocess.Popen([*command, rank], env=env, stderr=subprocess.PIPE) for rank in "01"]
    try:
        said = [worker.communicate(timeout=600)[1].decode() for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert [worker.returncode for worker in workers] == [0, 0], "\n".join(said)
    (folder / "said").write_text(json.dumps(said))
    return folder


@pytest.fixture(scope="module")
def found(folder):
    return [storage.load(folder / f"found-{rank}", "test")[1] for rank in range(2)]


@pytest.mark.parametrize("case", EXACT)
def test_divided_batches_give_the_loss_and_gradients_of_one_process(case, found):
    expected_loss, expected = gradients(ALONE, *EXACT[case])
    assert expected.abs().max() > 1e-3
    for own in found:
        loss, gradient = own["gradients"][case]
        assert loss == pytest.approx(expected_loss, rel=1e-5)
        torch.testing.assert_close(gradient, expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("case", range(len(TABLE_IDS)))
def test_sparse_and_missing_gradients_are_averaged(case, found):
    expected = table_gradients(ALONE, TABLE_IDS[case])
    assert expected[-1] is None
    for own in found:
        torch.testing.assert_close(own["tables"][case], expected)


@pytest.mark.parametrize("name", WHOLE)
def test_every_process_gets_the_same_predictor(name, found):
    first, second = (dict(own["runs"][name]) for own in found)
    torch.testing.assert_close(first.pop("weights"), second.pop("weights"), rtol=0, atol=0)
    assert first == second
    assert first["processes"] == 2


@pytest.mark.parametrize("name", WHOLE)
def test_two_processes_learn_about_what_one_does(name, found, tmp_path):
    one, two = whole_run(name, tmp_path, 0)["figures"], found[0]["runs"][name]["figures"]
    assert two["baselines"] == one["baselines"]
    losses = [[epoch["loss"] for epoch in figures["curves"]] for figures in (one, two)]
    assert losses[1] == pytest.approx(losses[0], rel=0.2)
    assert losses[1] == sorted(set(losses[1]), reverse=True)


def test_evaluation_is_shared_out_and_exact(found):
    expected, pairs = evaluation(ALONE)
    assert [own["evaluation"][0] for own in found] == [expected, expected]
    shares = [own["evaluation"][1] for own in found]
    assert sum(shares) == pairs
    assert min(shares) > pairs / 3


def test_given_lists_are_ranked_as_by_one_process(found):
    assert found[0]["tgb"] == found[1]["tgb"] == found[0]["alone"]["tgb"]


def test_only_the_first_process_writes_and_prints(folder):
    assert (folder / "echo-0").exists()
    assert not (folder / "echo-1").exists()
    assert ["epoch 1" in said for said in json.loads((folder / "said").read_text())] == [1, 0]


def test_one_process_s_error_is_raised_in_all(found):
    causes = "differ in seed", "data", "folder does not exist", "no checkpoint", "not finite"
    for own in found:
        for cause, error in zip(causes, own["errors"], strict=True):
            assert cause in error


def test_a_group_that_cannot_carry_cpu_tensors_gives_the_same_run(found):
    for own in found:
        assert own["gpu host"] == own["runs"]["tetgn"]["figures"]


def test_a_process_can_opt_out(found):
    assert found[1]["alone"]["processes"] == 1


@pytest.mark.parametrize("size", [2, 3, 9])
def test_shuffled_batches_are_dealt_out_whole_with_the_same_negatives(size):
    trainer = Run.prepare(EVENTS, create_model("echo", {}), {"batch_size": 50}).trainer()
    kind, whole = type(trainer.batches), trainer.batches

    def rows(batches):
        table = [np.column_stack([b.queries.t, b.queries.dst]) for b in batches.epoch(1)]
        assert len(table) == len(batches)
        return [tuple(row) for row in np.concatenate(table)]

    arguments = whole.log, whole.lookup.needs, whole.samplers, 50, 0, True
    dealt = [kind(*arguments, Team(rank, size)) for rank in range(size)]
    assert {len(batches) for batches in dealt} == {-(-len(whole) // size)}
    assert {row for batches in dealt for row in rows(batches)} == set(rows(whole))


if __name__ == "__main__":
    work(int(sys.argv[2]), Path(sys.argv[1]))
