import duckdb
import pandas as pd
import pytest
import torch
import torch_geometric.data

from pyg_tnsf import read_events
from pyg_tnsf.data import Schema
from pyg_tnsf.data.fingerprint import fingerprint
from pyg_tnsf.io import read_like, read_pairs
from pyg_tnsf.loader import TemporalDataLoader

TABLE = pd.DataFrame(
    {
        "user": ["a", "b", "a", "c"],
        "item": ["x", "x", "y", "x"],
        "t": [3, 1, 2, 4],
        "action": ["buy", "view", "cart", "view"],
        "price": [1.0, 2.0, 3.0, 4.0],
    }
)
IN_TIME_ORDER = ["view", "cart", "buy", "view"]


def names(events):
    return events.schema.types.decode(events.edge_type).tolist()


def read(table=TABLE, **options):
    return read_events(table, edge_type="action", **options)


@pytest.mark.parametrize("form", ["frame", "csv", "long csv", "jsonl", "category"])
@pytest.mark.parametrize("action", [TABLE.action, [30, 4, 100, 4]])
def test_types_are_the_users_own_in_every_form(tmp_path, form, action):
    table = TABLE.assign(action=action)
    if form == "long csv":
        table = pd.concat([table] * 2000)
    source = tmp_path / ("log.jsonl" if form == "jsonl" else "log.csv")
    if form == "jsonl":
        table.to_json(source, orient="records", lines=True)
    elif form.endswith("csv"):
        table.to_csv(source, index=False)
    else:
        source = table.astype({"action": "category"}) if form == "category" else table
    events = read(source, features="*")
    assert names(events) == table.sort_values("t").action.tolist()
    assert events.schema.types.names == sorted(set(action))
    assert events.schema.features.names == ["price"]
    assert Schema.from_dict(events.schema.to_dict()).types == events.schema.types


def test_a_column_is_a_type_only_on_request_and_types_change_the_checksum():
    plain = read_events(TABLE)
    assert not plain.schema.types
    assert "edge_type" not in plain
    other = read(TABLE.replace("cart", "click"))
    assert len({fingerprint(events) for events in (plain, read(), other)}) == 3
    assert fingerprint(read_events(read(), edge_type=False)) == fingerprint(plain)


def test_types_follow_slices_loaders_and_saving(tmp_path):
    events = read()
    assert list(map(names, TemporalDataLoader(events, 3))) == [
        IN_TIME_ORDER[:3],
        ["view"],
    ]
    part = read_events(events[torch.tensor([3, 1])])
    assert (names(part), part.schema.types.names) == (["cart", "view"], ["cart", "view"])
    torch.save(events, tmp_path / "log.pt")
    assert names(torch.load(tmp_path / "log.pt")) == IN_TIME_ORDER


@pytest.mark.parametrize("given", [torch.tensor([7, 2, 7]), ["r", "q", "r"]])
def test_pygs_edge_type_is_kept(given):
    ends = torch.arange(3)
    data = torch_geometric.data.TemporalData(ends, ends + 1, torch.tensor([5, 6, 4]))
    data.edge_type = given
    assert names(read_events(data)) == [given[2], given[0], given[1]]
    data.edge_type = given[:2]
    with pytest.raises(ValueError, match="edge_type has 2 rows"):
        read_events(data)


def test_bad_types_are_refused_by_row():
    gap = TABLE.assign(action=["buy", None, "cart", "view"])
    with pytest.raises(ValueError, match=r"row 1, column 'action': the value is missing"):
        read(gap)
    with pytest.warns(UserWarning, match="1 incomplete row"):
        assert len(read(gap, drop_incomplete=True)) == 3
    with pytest.raises(ValueError, match=r"row 0, column 'action': '0\.5'"):
        read(TABLE.assign(action=0.5))
    with pytest.raises(ValueError, match="cannot be edge_type too"):
        read_events(TABLE, edge_type="item")
    with pytest.raises(ValueError, match="past the limit of 10,000"):
        read(pd.DataFrame({"src": 0, "dst": 1, "t": 0, "action": range(10_001)}))
    events = read()
    events.edge_type = events.edge_type + 1
    with pytest.raises(ValueError, match="edge_type 3 is not among"):
        read_events(events)


def test_later_events_and_pairs_bring_their_types():
    schema = read().schema
    later = TABLE.replace("cart", "wish")
    assert read_like(later, schema)[4].tolist() == ["view", "wish", "buy", "view"]
    assert read_like(read(later), schema)[4].tolist() == ["view", "wish", "buy", "view"]
    renamed = later.rename(columns={"action": "kind"})
    assert read_like(renamed, schema, edge_type="kind", sort=False)[4][2] == "wish"
    for untyped in (renamed, read_events(TABLE)):
        with pytest.raises(ValueError, match="these events have none"):
            read_like(untyped, schema)
    with pytest.raises(ValueError, match="the log has none"):
        read_like(read(), read_events(TABLE).schema)
    assert read_pairs(TABLE[["user", "item", "action"]], schema)[3].tolist() == list(TABLE.action)
    assert read_pairs(TABLE[["user", "item"]], schema)[2:] == (None, None)


def test_new_names_are_numbered_on_and_change_nothing_until_added():
    types = read().schema.types
    index, fresh = types.lookup(["wish", "buy", 7, "wish"])
    assert (index.tolist(), fresh, len(types)) == ([3, 0, 4, 3], ["wish", "7"], 3)
    with pytest.raises(ValueError, match="names 'wish', but the types are 'buy', 'cart', 'view'"):
        types.encode("wish")
    types.add(fresh)
    assert types.encode("wish").tolist() == [3]


@pytest.fixture(params=["frame", "csv", "jsonl", "parquet"])
def with_types(request, tmp_path):
    """The table with these types, in each format."""

    def source(types):
        table, path = TABLE.assign(action=types), tmp_path / f"log.{request.param}"
        if request.param == "frame":
            return table
        if request.param == "jsonl":
            table.to_json(path, orient="records", lines=True)
        elif request.param == "csv":
            table.to_csv(path, index=False)
        else:
            with duckdb.connect() as connection:
                connection.from_df(table).write_parquet(str(path))
        return path

    return source


@pytest.mark.parametrize(
    ("types", "expected"),
    [
        (["buy", "buy ", " view", "view"], ["buy", "view"]),
        (["part", "part", "part", "total"], ["part", "total"]),
        ([1.0, 2.0, 1.0, 2.0], [1, 2]),
    ],
)
def test_every_format_spells_types_alike(with_types, types, expected):
    assert read(with_types(types)).schema.types.names == expected


def test_types_that_differ_only_in_case_bring_a_warning(with_types):
    with pytest.warns(UserWarning, match="both 'Buy' and 'buy'"):
        assert len(read(with_types(["buy", "Buy", "view", "view"])).schema.types) == 3


def test_spaces_are_no_type(with_types):
    with pytest.raises(ValueError, match=r"column 'action'.*(missing|not a type|not an id)"):
        read(with_types(["buy", "  ", "view", "view"]))


def test_flags_with_a_blank_among_them_are_types(with_types):
    with pytest.warns(UserWarning, match="incomplete"):
        events = read(with_types([True, None, False, True]), drop_incomplete=True)
    assert [name.lower() for name in events.schema.types.names] == ["false", "true"]


@pytest.mark.parametrize(
    ("known", "later"),
    [
        (["2.5", "4.0"], 4),
        ([2, 4], "4.0"),
        (["false", "true"], True),
        (["a", "caf\u00e9"], "cafe\u0301"),
    ],
)
def test_a_known_type_may_be_written_as_another_format_would(known, later):
    types = read(TABLE.assign(action=known * 2)).schema.types
    index, fresh = types.lookup([later, "new"])
    assert (index.tolist(), fresh) == ([1, 2], ["new"])


def test_an_edge_type_that_holds_no_types_can_be_left_out():
    ends = torch.arange(3)
    data = torch_geometric.data.TemporalData(src=ends, dst=ends + 1, t=ends, edge_type=torch.eye(3))
    with pytest.raises(ValueError, match=r"one dimension.*edge_type=False"):
        read_events(data)
    assert not read_events(data, edge_type=False).schema.types
