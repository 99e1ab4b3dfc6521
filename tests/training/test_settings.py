import math

import pytest
import torch

from pyg_tnsf import Echo, TemporalData, fit
from pyg_tnsf.data.generate import generate_events
from pyg_tnsf.models.registry import MODELS
from pyg_tnsf.models.tgn import TGN
from pyg_tnsf.training.settings import Settings

EVENTS = generate_events(200, 20)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": 1.5}, r"gamma must be in \[0, 1\], not 1.5"),
        ({"gamma": math.nan}, "gamma must be in"),
        ({"epochs": 0}, "epochs must be at least 1"),
        ({"epochs": 2.5}, "epochs must be int"),
        ({"epochs": True}, "epochs must be int"),
        ({"steps": 0}, "steps must be at least 1"),
        ({"epoch_events": 0}, "epoch_events must be at least 1"),
        ({"epoch_events": 0.5}, "epoch_events must be int"),
        ({"lr": 0}, "lr must be positive"),
        ({"lr": math.inf}, "lr must be positive"),
        ({"seed": -1}, "seed must be zero or more"),
        ({"shared": 1}, "shared must be bool"),
        ({"loss": "hinge"}, "loss must be one of bce, softmax"),
        ({"visibility": "all"}, "visibility must be one of event, window"),
        ({"negatives": "hard"}, "negatives must be one of"),
        ({"rank_queries": -1}, "rank_queries must be"),
        ({"rank_queries": "some"}, "rank_queries must be"),
        ({"val_ratio": 0.6, "test_ratio": 0.6}, "sum to less than 1"),
        ({"val_ratio": 0, "patience": 3}, "patience does not apply"),
        ({"val_from": 10, "val_ratio": 0.1}, "val_from or val_ratio, not both"),
        ({"val_from": 9000, "test_from": 8000}, "validation split is empty"),
        ({"val_from": -5}, "training split is empty.*val_from=-5"),
        ({"test_from": 10**12}, "test split is empty"),
        ({"val_from": "2024-03-01"}, "not a number"),
        ({"on_epoch": 3}, "on_epoch must be a function"),
        ({"loss": lambda scores: 0}, r"loss\(pos, neg, mask\)"),
        ({"loss": lambda pos, neg, mask: pos}, "must return one number"),
        ({"loss": torch.nn.MSELoss}, "give an object of it"),
        ({"dim": 10**7}, "dim=10,000,000 needs about"),
        ({"dim": 10**30}, "dim=1,000,.* needs about"),
        ({"model": "echo", "hidden_dim": 10**9}, "hidden_dim=.* needs about"),
        ({"num_negatives": 10**9}, "num_negatives=1,000,000,000.* needs about"),
        ({"neighbors": 10**9}, "neighbors=1,000,000,000.* needs about"),
        ({"learning_rat": 3, "model": "echo"}, "its options are dim"),
        ({"patiense": 3}, "did you mean patience"),
        ({"dropuot": 0.1}, "did you mean dropout"),
        ({"model": TGN(), "epoch": 3}, "did you mean epochs"),
        ({"device": "tpu"}, "device must be"),
        ({"device": "cuda:99"}, "not available"),
        ({"negatives": "random", "gamma": 0.5}, "gamma applies only with negatives='hybrid'"),
        ({"loss": "bce", "temperature": 2}, "temperature applies only with loss='softmax'"),
        ({"negatives": len, "num_negatives": 2}, "to your own sampler"),
        ({"shuffle": True}, "shuffle needs a model with no memory"),
        ({"epoch": 3}, "epoch is neither a setting nor an option of tgn"),
        ({"dim": 0}, "dim must be positive"),
        ({"dim": "8"}, "dim must be int"),
        ({"dropout": 1.5}, "dropout"),
        ({"dropout": math.nan}, "dropout"),
        ({"model": "recency", "lr": 0.1}, "nothing to train"),
        ({"model": "TGN"}, "there is no model 'TGN'; the models are .*tgn"),
        ({"model": TGN}, "a name or a LinkModel object"),
        ({"model": TGN(), "dim": 8}, "a model object has its own options"),
        ({"resume": True}, "no checkpoint to resume from"),
    ],
)
def test_a_bad_setting_is_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        fit(EVENTS, **{"model": "tgn", "progress": False} | options)


def test_a_log_of_one_timestamp_cannot_be_split():
    events = TemporalData(EVENTS.src, EVENTS.dst, torch.zeros_like(EVENTS.t))
    with pytest.raises(ValueError, match="split is empty: 200 events at 1 distinct"):
        fit(events, "recency")


def test_the_callers_settings_go_over_the_recipe_and_that_over_the_defaults():
    class WithRecipe(TGN):
        recipe = {"lr": 0.5, "epochs": 7}  # noqa: RUF012

    assert Settings.for_model(WithRecipe(), {"epochs": 2}) == Settings(lr=0.5, epochs=2)


@pytest.mark.parametrize("name", MODELS)
def test_random_negatives_with_bce_draw_one_unless_told_otherwise(name):
    published = {"negatives": "random", "loss": "bce"}
    assert Settings.for_model(MODELS[name](), published).num_negatives == 1
    assert Settings.for_model(MODELS[name](), published | {"num_negatives": 4}).num_negatives == 4


def test_a_description_blanks_what_does_not_apply():
    assert Settings(negatives="hybrid", gamma=0.4).describe()["gamma"] == 0.4
    assert Settings(negatives="random").describe()["gamma"] is None


@pytest.mark.parametrize(
    ("given", "events", "epochs"),
    [
        ({}, 1000, 4),
        ({}, 999, 5),
        ({}, 10**6, 1),
        ({}, 10, 9),
        ({"batch_size": 50}, 1000, 2),
        ({"epochs": 20}, 1000, 20),
        ({"epochs": 20, "steps": 120}, 1000, 12),
        ({"epoch_events": 1000}, 10**6, 4),
        ({"epoch_events": 10**6}, 1000, 4),
    ],
)
def test_steps_cap_the_epochs_unless_only_epochs_are_given(given, events, epochs):
    model = TGN()
    model.recipe = {"steps": 40, "epochs": 9, "batch_size": 100}
    assert Settings.for_model(model, given).for_events(events).epochs == epochs


def test_steps_count_the_events_that_training_sees(small_model):
    settings = {"steps": 6, "batch_size": 50, "hold_out_nodes": 0.2, "patience": 99}
    metrics = fit(EVENTS, small_model("jodie"), progress=False, **settings).metrics
    epochs, events = len(metrics["curves"]), metrics["events"]["train"]
    assert (epochs - 1) * events < 6 * 50 <= epochs * events
    assert metrics["config"]["epochs"] == epochs


def test_giving_epochs_lifts_the_recipes_limit_on_an_epoch_but_not_ones_own():
    assert Settings.for_model(Echo(), {}).epoch_events == Echo.recipe["epoch_events"]
    assert Settings.for_model(Echo(), {"epochs": 2}).epoch_events is None
    assert Settings.for_model(Echo(), {"epochs": 2, "epoch_events": 9}).epoch_events == 9


@pytest.mark.parametrize("given", [{}, {"loss": "bce"}])
def test_naming_the_recipes_own_negatives_changes_nothing(given):
    named = given | {"negatives": Echo.recipe["negatives"]}
    assert Settings.for_model(Echo(), named) == Settings.for_model(Echo(), given)


def test_the_walk_draws_enough_negatives_for_some_to_be_hard():
    assert Settings.for_model(TGN(), {"negatives": "walk"}).num_negatives == 8
