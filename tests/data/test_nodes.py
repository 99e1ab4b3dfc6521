import hashlib

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pyg_tnsf.data.nodes import NodeIndex

ids = st.one_of(st.integers(-2, 5), st.sampled_from(["1", "01", "a", "NA", 2**64]))


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize(
    "seven",
    [
        7,
        np.int64(7),
        7.0,
        "7",
        [7],
        np.array(["7"]),
        pd.Series([7.0]),
        torch.tensor(7),
        [torch.tensor(7)],
    ],
)
def test_spellings_of_one_id(seven, text):
    nodes = NodeIndex(["7" if text else 7], [0], text=(text, text))
    src, dst, fresh = nodes.lookup(seven, ["007", seven if isinstance(seven, str) else 7])
    assert (src.tolist(), dst.tolist(), fresh) == ([0], [1, 0], [(0, "007")])


@pytest.mark.parametrize(
    "bad", [None, np.nan, [1, None], pd.Series([1, pd.NA]), True, 1.5, "", np.float32(2**24), [[1]]]
)
def test_bad_ids(bad):
    with pytest.raises(ValueError, match="id"):
        NodeIndex([1, 2**24], [0, 0]).lookup(bad, [])


@given(st.lists(st.tuples(ids, ids), max_size=12), st.booleans())
def test_indices_do_not_depend_on_how_calls_are_cut(pairs, bipartite):
    bulk, single = NodeIndex(bipartite=bipartite), NodeIndex(bipartite=bipartite)
    src, dst, fresh = bulk.lookup([p[0] for p in pairs], [p[1] for p in pairs])
    assert len(bulk) == 0
    for row, pair in enumerate(pairs):
        one_src, one_dst, new = single.lookup(*pair)
        single.add(new)
        assert (one_src[0], one_dst[0]) == (src[row], dst[row])
    assert np.array_equal(bulk.keys(fresh), single.keys())
    assert bulk.decode(src, fresh).tolist() == single.decode(src).tolist()
    bulk.add(fresh)
    assert bulk == single
    assert list(map(str, bulk.decode(dst))) == [str(p[1]) for p in pairs]
    assert len(set(bulk.keys())) == len(bulk)


def test_keys_are_fixed_by_space_and_id():
    # Saved models depend on these values.
    digest = hashlib.blake2b(b"1:7", digest_size=8).digest()
    keys = NodeIndex([7, 7], [0, 1], bipartite=True).keys()
    assert keys[1] == int.from_bytes(digest, "little", signed=True) != keys[0]
    assert NodeIndex(["7"], [0], text=(True, True)).keys()[0] == keys[0]


@pytest.mark.parametrize("index", [-1, 1])
def test_decode_rejects_an_unknown_index(index):
    with pytest.raises(ValueError, match="from 0 to 0"):
        NodeIndex([5], [0]).decode([index])
