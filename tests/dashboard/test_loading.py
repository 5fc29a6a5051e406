import re
from pathlib import Path

import pytest
from factories import ACCESS_LOG, make_frame

from lshp_core import properties

pytestmark = [pytest.mark.slow, pytest.mark.brief_training]

EXPORTS = Path(__file__).parents[1] / "reading" / "exports"


def test_ambiguous_dates_prompt_for_date_order(tab):
    tab.upload_files(EXPORTS / "ambiguous_dates.csv")
    assert "Does the day or the month come first" in tab.text
    tab.select_option("Answer", "Day first")
    assert "From 1 March 2024, 05:26" in tab.open_page("Data").text


def test_missing_year_prompts_for_year(tab):
    tab.upload_files(EXPORTS / "no_year.csv").fill_input("Year", "last")
    assert "The year must be like 2024" in tab.text
    tab.fill_input("Year", 2022)
    assert "From 1 March 2022" in tab.open_page("Data").text


def test_failed_upload_preserves_open_analysis(tab):
    tab.upload_files(EXPORTS / "clean.csv").upload_files(EXPORTS / "no_time_column.csv")
    assert "No column holds a time" in tab.text and len(tab.get_tick_labels("heatmap", "y")) == 6
    assert "No column holds" not in tab.click_button("Keep what was open").text
    assert tab.open_page("Data").totals["Events used"] == 81


def test_multiple_files_are_concatenated_and_duplicates_can_be_dropped(tab):
    tab.upload_files(EXPORTS / "clean.csv", EXPORTS / "bad_rows.csv").open_page("Data")
    assert list(tab.totals.values())[:3] == [167, 5, 162]
    assert list(tab.click_button("Drop them").totals.values())[:3] == [167, 86, 81]
    tab.click_text(
        "Rows set aside: unreadable time (1), placeholder date (2), no user "
        "(1), no action (1), duplicate (81)"
    )
    assert len(tab.download_file("rows-set-aside-csv").splitlines()) == 87


def test_columns_and_cleaning_can_be_changed(tab, tmp_path):
    tab.upload_files(EXPORTS / "moodle.csv").open_page("Data")
    assert tab.select_option("Action", "Component").totals["Actions"] == 1
    assert tab.select_option("joined with", "Event context").totals["Actions"] == 6
    assert tab.select_option("A session ends after a pause of", "7d").totals["Sessions"] < 18
    tab.click_text("Clean the log")
    assert tab.select_option("Exclude actions", "System: Home").totals["Actions"] == 5
    assert tab.select_option("Exclude users", "008").totals["Users"] == 5
    tab.find_element("Merge actions", "multiselect").set_value(["System: NA", "System: Search"])
    tab.find_element("into one called", "text_input").set_value("Looking")
    assert tab.click_button("Merge").totals["Actions"] == 4

    (tmp_path / "plans.csv").write_text("user,plan\n8,pro\n")
    tab.upload_files(tmp_path / "plans.csv", label="Labels")
    assert re.search("Known about each user: .*plan", tab.text)
    assert "Looking" in tab.open_page("Influence").get_tick_labels("heatmap", "y")


def test_year_and_labels_can_be_changed_and_removed(tab, tmp_path):
    tab.upload_files(EXPORTS / "no_year.csv").fill_input("Year", 2022).open_page("Data")
    tab.click_text("Times, encoding and layout").fill_input("Year of the dates", 2021)
    assert "From 1 March 2021" in tab.text
    (tmp_path / "plans.csv").write_text("user,plan\n8,pro\n")
    tab.upload_files(tmp_path / "plans.csv", label="Labels")
    assert "In use: plans.csv" in tab.text and "match 1 of the 6 users" in tab.text
    assert "plans.csv" not in tab.click_button("Remove the labels").text


def test_web_log_filters_are_reported_and_can_be_extended_or_disabled(tab, tmp_path):
    (tmp_path / "access.log").write_text(ACCESS_LOG)
    assert "20 requests for images" in tab.upload_files(tmp_path / "access.log").text
    assert "10 rows from crawlers are set aside" in tab.text
    assert tab.click_button("Keep crawlers").open_page("Data").totals["Events used"] == 30
    assert tab.click_button("Drop crawlers").totals["Events used"] == 20
    assert tab.click_button("Read as plain events").totals["Events used"] == 40


def test_ambiguous_property_is_typed_on_data(tab, tmp_path):
    events = make_frame([("u", "ab"[row % 2], row) for row in range(4)])
    events.assign(price=["1.234", "980", "2.500", "7"]).to_csv(tmp_path / "a.csv", index=False)
    tab.upload_files(tmp_path / "a.csv").open_page("Data")
    tab.select_option("Read it as", "Number, as in 1.234,5")
    assert properties(tab.workspace.analysis.log)["price"].tolist() == [1234, 980, 2500, 7]
    assert tab.reload_page().get_value("Read it as") == "decimal-comma"


def test_user_who_looks_like_a_bot_is_excluded_from_the_overview(tab, tmp_path):
    events = [(user, action, 7 * user + k) for user in range(20) for k, action in enumerate("ab")]
    events += [("monitor", "a", 5 * minute) for minute in range(200)]
    make_frame(events).to_csv(tmp_path / "a.csv", index=False)
    assert "1 user looks like a bot" in tab.upload_files(tmp_path / "a.csv").text
    assert "holds 40 events" in tab.click_button("Exclude them").text
