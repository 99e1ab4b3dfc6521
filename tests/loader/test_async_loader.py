import _thread
import gc
import itertools
import signal
import threading
import traceback

import pytest
import torch
from torch_geometric.data import TemporalData
from torch_geometric.loader import TemporalDataLoader

from pyg_tnsf import AsyncLoader


def workers():
    return [thread for thread in threading.enumerate() if thread.name == "AsyncLoader"]


@pytest.fixture(autouse=True)
def _no_thread_is_left():
    yield
    assert not workers()


@pytest.mark.parametrize("depth", [1, 2, 500])
@pytest.mark.parametrize("items", [[], [None, (), 0], list(range(200))])
def test_every_pass_gives_every_batch_in_order(items, depth):
    loader = AsyncLoader(items, depth=depth)
    assert len(loader) == len(items)
    assert list(loader) == list(loader) == items


def test_two_passes_at_once():
    loader = AsyncLoader(range(20))
    assert list(zip(loader, loader, strict=True)) == [(i, i) for i in range(20)]


def test_wraps_pygs_loader_and_moves_its_batches():
    events = TemporalData(src=torch.arange(10), dst=torch.arange(10) + 10, t=torch.arange(10))
    plain = TemporalDataLoader(events, batch_size=4)
    assert torch.equal(torch.cat([batch.dst for batch in AsyncLoader(plain, "cpu")]), events.dst)
    assert [batch.n_id.is_meta for batch in AsyncLoader(plain, "meta")] == [True] * 3
    assert events.src.is_cpu


@pytest.mark.parametrize("depth", [1, 3])
def test_runs_exactly_depth_ahead_on_one_other_thread(depth):
    makers, full = [], threading.Event()

    def source():
        for index in itertools.count():
            makers.append(threading.current_thread())
            if index == depth:
                full.set()
            yield index

    for _ in AsyncLoader(source(), depth=depth):
        assert full.wait(30)
        (worker,) = workers()
        worker.join(0.05)  # Time in which a worker with no bound would run on.
        break
    assert makers == [worker] * (1 + depth)


@pytest.mark.parametrize("kind", [KeyError, SystemExit])
def test_an_error_comes_in_its_place_with_its_traceback(kind):
    def faulty_source():
        yield from range(3)
        raise kind("lost")

    batches = iter(AsyncLoader(faulty_source(), depth=8))
    assert list(itertools.islice(batches, 3)) == [0, 1, 2]
    with pytest.raises(kind, match="lost") as caught:
        next(batches)
    assert traceback.extract_tb(caught.tb)[-1].name == "faulty_source"


def leave_by_break(loader):
    for _ in loader:
        break


def leave_by_error(loader):
    def train():
        for _ in enumerate(loader):
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError) as caught:
        train()
    return caught  # A traceback that is still held must not keep the thread.


def leave_by_close(loader):
    batches = iter(loader)
    next(batches)
    batches.close()
    return batches


@pytest.mark.parametrize("leave", [leave_by_break, leave_by_error, leave_by_close])
def test_leaving_early_ends_the_thread_and_closes_a_generator(leave):
    source = (index for index in itertools.count())
    _held = leave(AsyncLoader(source))
    assert not workers()
    assert next(source, "closed") == "closed"


def test_ctrl_c_while_waiting_for_a_batch():
    def source():
        yield 0
        _thread.interrupt_main()
        yield from itertools.count()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            max(AsyncLoader(source()))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert not workers()


@pytest.mark.filterwarnings("error")
def test_a_pass_may_be_finalised_on_its_own_worker():
    abandoned = threading.Event()

    def source():
        yield 0
        abandoned.wait(30)
        held.clear()
        gc.collect(0)
        yield from itertools.count()

    held = [iter(AsyncLoader(source()))]
    next(held[0])
    (worker,) = workers()
    abandoned.set()
    worker.join(30)
    assert not worker.is_alive()


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_the_loader_runs_in_the_callers_grad_mode(mode):
    def source():
        yield torch.is_grad_enabled(), torch.is_inference_mode_enabled()

    with mode():
        assert list(AsyncLoader(source())) == list(source())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"depth": 0}, "depth"),
        ({"depth": 1.5}, "depth"),
        ({"device": "gpu"}, "not a device"),
        ({"device": "cuda:99"}, "not available"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(ValueError, match=cause):
        AsyncLoader([], **options)
