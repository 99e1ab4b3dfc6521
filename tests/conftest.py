import dataclasses

import numpy as np
import pytest
import torch
from hypothesis import settings
from hypothesis import strategies as st

from pyg_tnsf.history.log import Log
from pyg_tnsf.history.profile import Profile
from pyg_tnsf.models.registry import MODELS

# Tests run in two processes on small inputs, where more threads only get in each other's way.
torch.set_num_threads(1)

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def tiny_logs():
    """A strategy for time-sorted (src, dst, t), dense in ties, repeats and self-loops."""

    def columns(rows):
        src, dst, gaps = np.array(rows).T.copy()
        return src, dst, gaps.cumsum().astype(np.float64)

    node = st.integers(0, 5)
    event = st.tuples(node, node, st.sampled_from([0, 0, 1, 7]))
    sizes = st.sampled_from([1, 3, 12, 40])
    return sizes.flatmap(lambda size: st.lists(event, min_size=size, max_size=size)).map(columns)


@pytest.fixture(scope="session")
def make_log():
    """Builds a `Log` without features, whose times are the given ones."""

    def make(src, dst, t):
        num_nodes = max(src.max(), dst.max()) + 1
        msg, x = np.empty((len(t), 0), np.float32), np.empty((num_nodes, 0), np.float32)
        log = Log(Profile.measure(src, dst, t, msg, x), x, np.arange(num_nodes))
        log.append(src, dst, t)
        return log

    return make


@pytest.fixture(scope="session")
def small_model():
    """Builds a model by name, narrowed through whichever widths it has."""

    def make(name, **options):
        widths = {
            field.name: min(field.default, 4 if field.name == "neighbors" else 16)
            for field in dataclasses.fields(MODELS[name])
            if field.name.endswith(("dim", "neighbors")) and isinstance(field.default, int)
        }
        return MODELS[name](**widths | options)

    return make
