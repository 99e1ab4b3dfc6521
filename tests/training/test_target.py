import numpy as np
import pandas as pd
import pytest

from pyg_tnsf import fit, read_events
from pyg_tnsf.history.log import Log
from pyg_tnsf.tasks.fitting import check_options
from pyg_tnsf.training.run import Run

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "src": RNG.integers(12, size=600),
        "dst": RNG.integers(12, size=600),
        "t": np.arange(600) // 3,
        "kind": RNG.choice(["view", "cart", "buy"], 600, p=[0.7, 0.2, 0.1]),
    }
)
TABLE.loc[590:, "kind"] = "abandon"  # First by name, and met only in the test split.


def prepare(table=TABLE, model="echo", reading=None, **settings):
    events = read_events(table, **{"edge_type": "kind"} | (reading or {}))
    return Run.prepare(events, *check_options(model, {"batch_size": 10} | settings))


def entries(run, e_id=slice(None)):
    log, schema = run.stream.log, run.schema
    kind = schema.types.decode(log.event_type(log.edge_type))
    columns = schema.nodes.decode(log.src), schema.nodes.decode(log.dst), log.t, kind
    return list(zip(*(column[e_id].tolist() for column in columns), strict=True))


def test_types_that_training_never_sees_come_last():
    run = prepare()
    assert run.schema.types.names == ["buy", "cart", "view", "abandon"]
    assert run.stream.log.profile.num_types == 3
    assert sorted(entries(run)) == sorted(TABLE.itertuples(index=False, name=None))


@pytest.mark.parametrize("both_directions", [False, True])
def test_the_order_of_tied_rows_changes_no_entry(both_directions):
    table = TABLE.assign(src=TABLE.src % 2, dst=TABLE.dst % 2)
    one, other = (
        prepare(rows, both_directions=both_directions)
        for rows in (table, table.sample(frac=1, random_state=0))
    )
    assert entries(one) == entries(other)
    assert one.stream.log.edge_type.tolist() == other.stream.log.edge_type.tolist()


def test_both_directions_enters_each_event_again_as_its_inverse():
    run = prepare(both_directions=True)
    log, rows = run.stream.log, sorted(TABLE.itertuples(index=False, name=None))
    assert sorted(entries(run, log.edge_type % 2 == 0)) == rows
    assert sorted((v, u, t, k) for u, v, t, k in entries(run, log.edge_type % 2 == 1)) == rows
    assert log.profile.num_types == 6
    followed = Log.of(run.ledger, log.profile)
    followed.follow(run.ledger, 300)
    assert followed.edge_type.tolist() == log.edge_type.tolist()
    untyped = prepare(reading={"edge_type": None}, both_directions=True).stream.log
    assert np.bincount(untyped.edge_type).tolist() == [600, 600]


@pytest.mark.parametrize("model", ["echo", "jodie"])
@pytest.mark.parametrize("target", ["buy", {"cart", "buy"}])
def test_an_epoch_has_each_target_once_and_the_ratios_count_targets(model, target):
    run = prepare(model=model, target=target, steps=100)
    wanted = TABLE[TABLE.kind.isin([target] if isinstance(target, str) else target)]
    log, batches = run.stream.log, run.trainer().batches
    assert len(run.train) == run.splits["train"].end
    for split in run.measured:
        assert abs(len(log.targets(split.start, split.end)) - 0.15 * len(wanted)) <= 2
    trained = wanted[wanted.index < run.splits["train"].end]
    asked = np.concatenate([batch.inputs.edge_type for batch in batches.epoch(0)])
    assert sorted(run.schema.types.decode(asked)) == sorted(trained.kind)
    assert run.settings.epochs * len(batches) == pytest.approx(100, rel=0.3)


def test_a_cut_by_time_is_kept_and_the_figures_count_targets():
    events = read_events(TABLE, edge_type="kind")
    metrics = fit(events, "edgebank", target="buy", val_from=100, test_from=150).metrics
    bought = TABLE.t[TABLE.kind == "buy"]
    parts = pd.cut(bought, [-1, 99, 149, 200], labels=["train", "val", "test"])
    assert metrics["events"] == parts.value_counts().to_dict()
    assert (metrics["data"]["val_from"], metrics["config"]["target"]) == (100, ["buy"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "bye"}, "target names 'bye', but the types are 'abandon', 'buy'"),
        ({"target": []}, "target must be one type or more"),
        ({"target": 0.5}, "target must be a type or a list of types"),
        ({"target": ["buy", "abandon"]}, "training split has no event of the target 'abandon'"),
        (
            {"target": "abandon", "val_from": 100},
            "is empty: 10 events of the target",
        ),
        ({"target": "buy", "reading": {"edge_type": None}}, "target needs a log with types"),
        ({"both_directions": True, "reading": {"bipartite": True}}, "needs one id space"),
        ({"both_directions": True, "reading": {"undirected": True}}, "does not apply"),
    ],
)
def test_what_cannot_be_asked_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        prepare(**options)
