"""A parser returns a consistent result or raises `InputError`, and accepts some of the inputs.

`pytest tests/test_fuzzing.py --hypothesis-profile=long` runs many more examples, unseeded.
"""

import csv
import io
import json
import zipfile
from dataclasses import asdict
from functools import cache, partial, reduce
from operator import getitem
from pathlib import Path

import pandas as pd
import pytest
from factories import make_frame, make_zip
from hypothesis import given, settings
from hypothesis import strategies as st

from lshp_core import (
    LSHP,
    Analysis,
    InputError,
    LSHPPlus,
    Recipe,
    Step,
    describe,
    in_segment,
    load,
    read_log,
)
from lshp_core.analysis import storage
from lshp_core.events.segment_parser import parse_segment
from lshp_core.text.rich_text import as_text
from lshp_core.views.data.metadata import build_metadata_view

TESTS = Path(__file__).parent
EXPORTS = sorted(
    path
    for path in (TESTS / "reading" / "layouts").iterdir()
    if path.is_file() and path.name != "expected.json"
)
EDGE_VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    1e308,
    10**30,
    "",
    " ",
    "auto",
    "x",
    "*",
    "\0",
    "\ud800",
    [],
    {},
]
VALUES = st.recursive(
    st.sampled_from([*EDGE_VALUES, float("nan"), "7d", "2024-03-01", "9999-12-31"])
    | st.text(max_size=8),
    lambda child: (
        st.lists(child, max_size=2) | st.dictionaries(st.text(max_size=3), child, max_size=2)
    ),
    max_leaves=3,
)
DATE_TOKENS = [
    *"-/.:,T Z+'", " ", " ", "0", "1", "00", "03", "12", "13", "24", "29", "31", "60", "99",
    "1900", "2024", "2262", "9999", "0000", "123456789", "1709270760", "1e30", "Mar", "février",
    "Mon", "AM", "pm", "UTC", "GMT", "CET", "+01:00", "-2400", "th", "年", "月", "日", "²", "٣",
]  # fmt: skip
DATES = [
    "2024-03-21 18:06:00",
    "21/03/2024 6:06 PM",
    "21 March 2024, 18:06",
    "1711040760",
    "45372.7",
]
SEGMENT_TOKENS = [
    " and ", "did ", "did not ", "in group ", "first seen ", "before ", "user", "plan", "age", "a",
    "b*", " = ", " != ", " > ", "<=", "|", '"', "'", "(", "[", "\\", "\n", " ", "1", "nan",
    "1e999", "2024-03-01", "9999-01-01", "pro",
]  # fmt: skip


def join_tokens(tokens, max_tokens):
    return st.lists(st.sampled_from(tokens), min_size=1, max_size=max_tokens).map("".join)


@st.composite
def mutate_text(draw, text, replacements):
    start = draw(st.integers(0, len(text)))
    return text[:start] + draw(replacements) + text[start + draw(st.integers(0, 4)) :]


def iter_json_paths(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value)
    for key, child in items:
        yield (*path, key)
        if isinstance(child, dict | list):
            yield from iter_json_paths(child, (*path, key))


@st.composite
def mutate_json(draw, document):
    """Draw a copy of the JSON `document` with one value replaced or removed."""
    document = json.loads(document)
    *path, key = draw(st.sampled_from(list(iter_json_paths(document))))
    parent = reduce(getitem, path, document)
    if draw(st.integers(0, 5)):
        parent[key] = draw(VALUES)
    else:
        del parent[key]
    return json.dumps(document)


def run_fuzzer(inputs, parse, check_result, example_share=1):
    """Only `parse` may raise `InputError`, and it may not do so for every input."""
    accepted_count = 0

    @settings(max_examples=round(example_share * settings().max_examples))
    @given(inputs)
    def run_example(example):
        nonlocal accepted_count
        try:
            result = parse(example)
        except InputError:
            return
        accepted_count += 1
        check_result(result)

    run_example()
    assert accepted_count > 0


def check_row_counts(log):
    description = describe(log)
    assert description["rows_read"] == description["events"] + sum(description["dropped"].values())


def check_round_trip(recipe):
    restored = Recipe.from_json(recipe.to_json())
    assert restored == recipe
    assert hash(restored) == hash(recipe)


def test_fuzzer_fails_if_parser_rejects_every_input():
    def reject_input(_):
        raise InputError("Refused.")

    with pytest.raises(AssertionError):
        run_fuzzer(st.integers(), reject_input, print)


@cache
def build_small_log():
    frame = make_frame(
        [(f"u{n}", "abc"[n * k % 3], 700 * k + n) for n in range(12) for k in range(6)]
    )
    return read_log(frame.assign(plan="pro", age=frame["user"].str[1:].astype(int)))


MUTATED_DATES = st.sampled_from(DATES).flatmap(
    lambda date: mutate_text(date, join_tokens(DATE_TOKENS, 2))
)


def test_fuzzed_time_column_is_read_or_rejected():
    def read_dates(example):
        mutated_dates, valid_dates, time_format, zone = example
        frame = pd.DataFrame({"user": "u", "action": "a", "time": mutated_dates + valid_dates})
        return read_log(frame, time_format=time_format, timezone=zone, year=2024)

    time_formats = [None, "day-first", "year-first", "ms", "excel", "%d|%m", "%Y %z", "%", "%Y%Y"]
    inputs = st.tuples(
        st.lists(join_tokens(DATE_TOKENS, 12) | MUTATED_DATES, min_size=1, max_size=4),
        st.sampled_from([[], *([date] * 6 for date in DATES)]),
        st.sampled_from(time_formats),
        st.sampled_from([None, "Europe/Paris"]),
    )
    run_fuzzer(inputs, read_dates, check_row_counts)


def test_fuzzed_until_option_is_read_or_rejected():
    frame = make_frame([("u", "a", 0)])
    run_fuzzer(
        st.just(DATES[0]) | MUTATED_DATES,
        lambda text: read_log(frame, until=text, timezone="Europe/Paris"),
        check_row_counts,
    )


def test_fuzzed_recipe_date_round_trips_or_is_rejected():
    run_fuzzer(
        st.just(DATES[0]) | MUTATED_DATES,
        lambda text: Recipe().edit(funnel={"since": text}, changes={"at": text}),
        check_round_trip,
    )


@st.composite
def mutate_export(draw, path):
    lines = path.read_text(encoding="utf-8").splitlines()
    lines = lines[:8] if path.suffix != ".xes" else lines
    index = draw(st.integers(0, len(lines) - 1))
    if path.suffix.startswith(".json"):
        lines[index] = draw(mutate_json(lines[index]))
    elif path.suffix == ".csv" and draw(st.booleans()):
        rows = list(csv.reader(lines))
        column = draw(st.integers(0, len(rows[0]) - 1))
        value = json.dumps(draw(VALUES))
        for row in rows[1:]:
            row[column : column + 1] = [value.strip('"')]
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        lines = [text.getvalue()]
    else:
        lines[index] = draw(mutate_text(lines[index], st.text('\t ,;"<>/=#:-0\\\0é', max_size=3)))
    return "\n".join(lines).encode()


@pytest.mark.slow
@pytest.mark.parametrize("path", EXPORTS, ids=lambda path: path.name)
def test_fuzzed_export_is_read_or_rejected(path):
    inputs = st.just(path.read_bytes()) | mutate_export(path)
    run_fuzzer(inputs, read_log, check_row_counts, example_share=0.25)


VALID_SEGMENT = "plan = pro and did a"
SEGMENTS = (
    st.just(VALID_SEGMENT)
    | join_tokens(SEGMENT_TOKENS, 9)
    | mutate_text(VALID_SEGMENT, join_tokens(SEGMENT_TOKENS, 2))
)


def test_fuzzed_segment_is_parsed_or_rejected():
    def check_segment(segment):
        check_round_trip(Recipe(segments=(segment,)))
        assert as_text(segment.sentence)

    run_fuzzer(SEGMENTS, parse_segment, check_segment)


def test_fuzzed_segment_is_applied_or_rejected():
    def check_membership(is_member):
        assert len(is_member) == len(build_small_log().users)

    run_fuzzer(SEGMENTS, partial(in_segment, build_small_log()), check_membership)


FULL_RECIPE = Recipe(segments=(parse_segment("plan = pro and did a"),)).edit(
    reading={"merge_actions": {"a*": "a"}, "where": ["age > 1"]},
    funnel={"steps": [Step(("a",)), Step(("b",))]},
)


RECIPES = mutate_json(json.dumps(asdict(FULL_RECIPE)))


def test_fuzzed_recipe_is_parsed_or_rejected():
    run_fuzzer(RECIPES, Recipe.from_json, check_round_trip)


def test_fuzzed_recipe_is_applied_or_rejected():
    frame = build_small_log().to_frame().assign(plan="pro", age=5)
    run_fuzzer(RECIPES, lambda text: Analysis(frame, Recipe.from_json(text)).log, check_row_counts)


@cache
def build_archive_members(version):
    log = build_small_log()
    data = (TESTS / "released" / "format-1.lshp").read_bytes()
    if version > 1:
        saved_analysis = storage.SavedAnalysis(
            log, LSHP(3, 0.01, 1).fit(log).fit_, LSHPPlus().fit(log)
        )
        data = Analysis(saved_analysis).to_bytes()
    archive = zipfile.ZipFile(io.BytesIO(data))
    return {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 3])
@pytest.mark.brief_training
def test_fuzzed_manifest_is_loaded_or_rejected(version):
    members = build_archive_members(version)

    def open_analysis(manifest):
        analysis = load(make_zip(members | {"lshp.json": manifest}))
        return analysis, analysis.predict()

    def check_analysis(result):
        analysis, forecasts = result
        assert describe(analysis.log)
        assert build_metadata_view(analysis).text
        assert len(forecasts)
        assert load(analysis.to_bytes()).log.digest == analysis.log.digest

    run_fuzzer(mutate_json(members["lshp.json"]), open_analysis, check_analysis)
