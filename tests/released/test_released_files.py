"""Files that commit fedd26f wrote from simulated logs load completely. Never regenerate them."""

from pathlib import Path

import pandas as pd
import pytest

from lshp_core import attributes, load, properties, read_recipe
from lshp_core.views.share import pins

DIRECTORY = Path(__file__).parent


@pytest.mark.slow
@pytest.mark.brief_training
def test_format_2_opens_with_a_pin_of_every_kind():
    analysis = load(DIRECTORY / "format-2-pins.lshp")
    assert len(analysis.recipe.report.pins) > 40
    assert pins.describe_broken_pins(analysis) == []


def test_format_2_retains_labels_and_rederives_other_attributes():
    analysis = load(DIRECTORY / "format-2-pins.lshp")
    assert list(analysis.log.origin.user_labels) == ["plan"]
    assert [list(table) for table in attributes(analysis.log)] == [["device", "plan"], ["category"]]
    export = b"user,action,time,device,category\nnew,Cart,2024-05-01 10:00:00,phone,buy\n"
    assert attributes(analysis.edit(added=[export]).log)[0]["device"]["new"] == "phone"


def test_format_2_recovers_missing_attributes_of_added_users():
    log = load(DIRECTORY / "format-2-added.lshp").log
    expected = properties(log)["device"].groupby(log.to_frame()["user"]).first()
    assert attributes(log)[0]["device"].to_dict() == expected.to_dict()


@pytest.mark.slow
def test_format_2_with_lshp_plus_reproduces_forecasts():
    expected = pd.read_csv(DIRECTORY / "format-2-plus.forecasts.csv")
    actual = load(DIRECTORY / "format-2-plus.lshp").predict()[expected.columns][: len(expected)]
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=1e-4)


def test_recipe_json_equals_recipe_in_saved_file():
    recipe = read_recipe(DIRECTORY / "recipe.json")
    assert recipe == read_recipe(DIRECTORY / "format-2-pins.lshp")
    assert (recipe.goal, recipe.segments[0].name) == ("Purchase", "Phones")
