import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from unittest import mock

import pytest
import torch

from pyg_tnsf.cli.launch import joined
from pyg_tnsf.utils import storage

EPOCHS = 20
LOOPBACK = {
    "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
    "MASTER_ADDR": "127.0.0.1",
    "OMP_NUM_THREADS": "1",
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


@pytest.fixture
def start():
    """Starts Python with some arguments, and ends it with the test."""
    with ExitStack() as stack:

        def run(*args, **env):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            process = subprocess.Popen(
                [sys.executable, *map(str, args)], env=os.environ | LOOPBACK | env, **pipes
            )
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        yield run


def test_a_dead_process_ends_the_job_and_resume_finishes_it(start, logs, tmp_path):
    train = ["-m", "pyg_tnsf", "train", logs / "log.csv", "--device", "cpu"]
    train += ["--epochs", EPOCHS, "--patience", EPOCHS, "--rank-queries", 10]

    def pair(out):  # With no launcher to end the survivor, as when a whole machine is lost.
        group = {"WORLD_SIZE": "2", "MASTER_PORT": free_port()}
        return [start(*train, "--out", out, RANK=rank, **group) for rank in "01"]

    first, second = pair("cut")
    assert any(line.startswith("epoch 1 ") for line in first.stderr)
    if sys.platform == "linux" and torch.__version__ >= "2.13":  # In 2.7 gloo names no thread.
        threads = map(int, os.listdir(f"/proc/{first.pid}/task"))
        assert os.SCHED_BATCH in map(os.sched_getscheduler, threads)
    second.kill()
    assert first.wait(timeout=300) == 1
    assert "Error: another process of this run has ended" in first.stderr.read()
    assert [file.name for file in (tmp_path / "cut").iterdir()] == ["checkpoint.safetensors"]
    done = storage.load("cut/checkpoint.safetensors", "checkpoint")[1]["trainer"]["curves"]
    assert 0 < len(done) < EPOCHS

    launcher = ["-m", "torch.distributed.run", "--nproc-per-node", 2]
    launcher += ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    job = start(*launcher, *train, "--out", "cut", "--resume")
    printed, said = job.communicate(timeout=600)
    assert job.returncode == 0, said
    assert printed.count("metrics.json") == said.count(f"epoch {EPOCHS} ") == 1
    assert "epoch 1 " not in said

    first, second = pair("whole")
    assert second.communicate(timeout=600)[0] == ""
    assert (first.wait(timeout=600), second.returncode) == (0, 0)
    cut, whole = (json.loads((tmp_path / n / "metrics.json").read_text()) for n in ("cut", "whole"))
    assert cut["config"]["processes"] == 2
    for key in ("curves", "val", "test"):
        assert cut[key] == whole[key]


@pytest.mark.parametrize("device", [None, "cuda"])
def test_on_a_simulated_gpu_host_each_process_takes_its_own_gpu(device, monkeypatch):
    for name, value in {"RANK": "1", "LOCAL_RANK": "1", "WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    gpus = mock.Mock(**{"is_available.return_value": True, "device_count.return_value": 2})
    with mock.patch("torch.cuda", gpus), mock.patch("torch.distributed") as group, joined(device):
        assert group.init_process_group.call_args.args == ("cpu:gloo,cuda:nccl",)
    assert str(*gpus.set_device.call_args.args) == "cuda:1"
    gpus.current_device.assert_not_called()
