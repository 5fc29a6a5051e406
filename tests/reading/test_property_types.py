"""A property has one type, and its numbers are read as people write them."""

import io

import numpy as np
import pandas as pd
import pytest
from babel.numbers import format_currency
from commands import run_lshp
from factories import make_frame
from hypothesis import given
from hypothesis import strategies as st

from lshp_core import (
    Analysis,
    InputError,
    NeedsChoice,
    describe,
    funnel,
    in_segment,
    load,
    properties,
    read_log,
)
from lshp_core.goals.goal_values import get_goal_values
from lshp_core.goals.target import build_action_target
from lshp_core.paths.steps import Step


def make_csv(**columns):
    """Return a file with one purchase by a different user for each row of `columns`."""
    row_count = len(next(iter(columns.values())))
    frame = make_frame([(f"u{row:03}", "buy", row) for row in range(row_count)])
    return frame.assign(**columns).to_csv(index=False).encode()


def read_values(name="price", **columns):
    log = read_log(make_csv(**columns))
    return get_goal_values(log, build_action_target(log, Step("buy")), name)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.50", "12", "N/A", ""], [1234.5, 12, np.nan, np.nan]),
        (["€12.00", "-€3.50", "€-1"], [12, -3.5, -1]),
        (["1.234,50 €", "1.234", "980"], [1234.5, 1234, 980]),
        (["(12.00)", "$(3.00)", "($4.00)", "5.00-", "−6"], [-12, -3, -4, -5, -6]),
        (["12 USD", "USD 1,200.00", "$3"], [12, 1200, 3]),
        (["1\u202f234,5 zł", "12,00 zł"], [1234.5, 12]),
        (["CHF 1'234.50", "CHF 7"], [1234.5, 7]),
        (["₹1,23,456.00", "₹5"], [123456, 5]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["1.234", "0.5", "1e3", ".25"], [1.234, 0.5, 1000, 0.25]),
        (["1", "2", "3", "4", "free"], [1, 2, 3, 4, np.nan]),
        (["1", "2", "3", "4", "#DIV/0!"], [1, 2, 3, 4, np.nan]),
    ],
)
def test_money_is_parsed(cells, expected):
    np.testing.assert_array_equal(properties(read_log(make_csv(price=cells)))["price"], expected)


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=5),
    st.sampled_from(["en_US", "de_DE", "fr_FR", "en_IN", "nl_NL", "pt_BR", "sv_SE", "de_CH"]),
    st.sampled_from(["standard", "accounting"]),
)
def test_amounts_that_babel_formats_are_read_back(cents, locale, format_type):
    expected = [cent / 100 for cent in cents]
    cells = [format_currency(x, "EUR", locale=locale, format_type=format_type) for x in expected]
    assert properties(read_log(make_csv(price=cells)))["price"].tolist() == expected


@pytest.mark.parametrize(
    "cells",
    [["007", "8"], ["85123", "85124", "85125", "85126", "85123A"], ["5 kg", "6 kg"], ["$5", "€6"]],
)
def test_ids_and_mixed_currencies_stay_text(cells):
    assert properties(read_log(make_csv(code=cells)))["code"].tolist() == cells


def test_ambiguous_column_is_a_question_only_where_numbers_are_needed():
    source = make_csv(price=["1.234", "980", "2.500"])
    assert properties(read_log(source))["price"].dtype == "category"
    with pytest.raises(NeedsChoice, match=r"is “1\.234” 1\.234 or 1234") as raised:
        read_log(source, where="price > 1000")
    counts = [
        len(read_log(source, where="price > 100", property_types=answer))
        for answer in raised.value.choices
    ]
    assert counts == [1, 3]


def test_command_names_the_flag_that_answers(tmp_path):
    (path := tmp_path / "log.csv").write_bytes(make_csv(price=["1.234", "980"]))
    arguments = "inspect", path, "--where", "price > 1000", "--json"
    assert "--property-types price=decimal-comma" in run_lshp(*arguments).stderr
    assert '"events": 1,' in run_lshp(*arguments, "--property-types", "PRICE=decimal-comma").stdout


def test_typed_source_is_never_ambiguous_even_once_saved():
    frame = make_frame([("u", "ab"[row % 2], row) for row in range(4)])
    analysis = Analysis(frame.assign(price=[1.234, 2.345, 980, 1.234]))
    for log in (analysis.log, load(analysis.to_bytes()).log):
        assert properties(log)["price"].tolist() == [1.234, 2.345, 980, 1.234]


def test_saved_analysis_keeps_a_type_that_rejected_rows_decided_and_takes_another():
    events = [("bot", "a", 0), ("u", "a", 1), ("u", "b", 2)]
    source = make_frame(events).assign(price=["2,5", "1.234", "7"]).to_csv(index=False).encode()
    saved = load(Analysis(io.BytesIO(source), reading={"exclude_users": "bot"}).to_bytes())
    assert properties(saved.log)["price"].tolist() == [1234, 7]
    corrected = saved.edit(reading={"property_types": {"price": "decimal-point"}})
    assert properties(corrected.log)["price"].tolist() == [1.234, 7]


def test_filter_reports_the_cells_that_it_cannot_compare():
    cells = ["$1,234.50", "$5.00", "N/A", "", "free", "$20.00", "$11.00"]
    summary = describe(read_log(make_csv(price=cells), where="PRICE > 10"))
    assert summary["events"] == 3
    assert "Of 7 cells in “price”, 2 are empty and 1 is unreadable." in summary["notes"][0]


def test_price_does_not_replace_an_empty_action_column():
    with pytest.raises(InputError, match="“action” is empty"):
        read_log(make_csv(action=["", ""], price=["1.50", "2.50"]))


def test_ordering_a_text_column_names_the_cause():
    with pytest.raises(InputError, match=r"read as text.*“5 kg”"):
        read_log(make_csv(weight=["5 kg", "6 kg", "7"]), where="weight > 5")


@pytest.mark.parametrize("name", ["app_version", "app"])
def test_version_is_not_a_number(name):
    source = make_csv(**{name: ["1.1", "1.10", "1.10", "1.9"]})
    assert len(read_log(source, where=f"{name} = 1.10")) == 2
    assert in_segment(read_log(source), f"{name} = 1.1").tolist() == [True, False, False, False]


def test_equal_prices_match_in_any_spelling():
    assert len(read_log(make_csv(price=["1.1", "1.10", "2.0"]), where="price = 1.10")) == 2


def test_value_column_is_found_in_any_case_and_refunds_count_as_zero():
    values, note = read_values(PRICE=["10.00", "(25.00)", "N/A", "5.50"])
    assert values.tolist() == [10, 0, 0, 5.5]
    assert "1 is empty" in note
    assert "1 event with -25.00 in all" in note


@pytest.mark.parametrize(
    "columns", [{"price": ["$5", "€6"]}, {"price": [5, 6], "currency": ["usd", "EUR"]}]
)
def test_different_currencies_are_not_added(columns):
    with pytest.raises(InputError, match=r"2 currencies \(EUR, USD\)"):
        read_values(**columns)


def test_converted_column_is_added_despite_the_currency_column():
    values, _ = read_values("price_usd", price_usd=[5, 6], currency=["USD", "EUR"])
    assert values.tolist() == [5, 6]


def test_step_may_end_in_the_slash_that_cleaning_removes():
    frame = pd.DataFrame({"user": "u", "page": ["/pricing/", "/item/12/"], "time": [1.7e9, 1.8e9]})
    log = read_log(frame, clean_urls=True)
    assert funnel(log, ["/pricing/", "/item/*"])["users"][0] == 1
    with pytest.raises(InputError, match=r"It has “/item/\{id\}”"):
        funnel(log, ["/pricing/", "/item/12/"])
