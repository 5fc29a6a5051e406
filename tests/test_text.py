import csv
import io

import pandas as pd
import pytest

from lshp_core.text.durations import (
    DAY,
    HOUR,
    MINUTE,
    compute_half_life,
    format_duration,
    parse_duration,
)
from lshp_core.text.escaping import build_chart_labels, to_csv_bytes
from lshp_core.text.rich_text import Name, as_html, round_percentages


def test_csv_escapes_formulas_and_preserves_plain_ids():
    values = [
        "=1+1",
        "+SUM(A1)",
        "-2+3",
        "@x",
        "\t=1",
        " =1",
        "'=1",
        "-8845298781299428019",
        "008",
        "it's",
    ]
    data = to_csv_bytes(pd.DataFrame({"=head": values, "n": -1.5}))
    cells = [row[0] for row in csv.reader(io.StringIO(data.decode("utf-8-sig")))]
    assert cells == ["'=head", *("'" + value for value in values[:7]), *values[7:]]


def test_chart_labels_are_distinct_for_names_that_differ_in_the_middle():
    names = [f"Borealis Ultra {size} GB, midnight black" for size in (128, 256, 512)]
    labels = build_chart_labels([*names, "<b>x</b>"], 24)
    assert len(set(labels)) == 4 and max(map(len, labels)) <= 24
    assert labels[-1] == "&lt;b&gt;x&lt;/b&gt;"


def test_as_html_escapes_names_and_text():
    assert as_html([Name("<i>"), " & <p>"]) == "<b>&lt;i&gt;</b> &amp; &lt;p&gt;"


def test_rounded_percentages_sum_to_100():
    assert round_percentages([0.857, 0.056, 0.087]) == [86, 5, 9]


def test_format_duration_formats_paper_half_lives():
    assert [format_duration(compute_half_life(beta)) for beta in (3, 0.01)] == [
        "6.9 min",
        "35 hours",
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("30m", 30 * MINUTE), ("2H", 2 * HOUR), ("1.5 days", 1.5 * DAY), ("5ms", 5e6)],
)
def test_parse_duration_accepts_unit_spellings(text, expected):
    assert parse_duration(text, "gap") == expected
