"""Order, retries, identity and non-human traffic, on simulated exports of real tools."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from factories import make_frame
from hypothesis import given
from hypothesis import strategies as st

from lshp_core import Analysis, describe, flow, load, properties, read_log
from lshp_core.reading.formats.json_paths import find_records_with_new_fields

TOOLS = Path(__file__).parent / "tools"
EXPECTED = json.loads((TOOLS / "expected.json").read_text())
EPOCH = 1740823200


def to_json_lines(records):
    return "\n".join(map(json.dumps, records)).encode()


def list_events(source, **options):
    frame = read_log(source, **options).to_frame()
    return list(zip(frame["user"], frame["action"], strict=True))


@pytest.mark.parametrize("name", EXPECTED)
def test_export_gives_its_expected_totals(name):
    expected = dict(EXPECTED[name])
    summary = describe(read_log(TOOLS / name, **expected.pop("options", {})))
    summary |= {key: summary[key][:19] for key in ("first", "last")}
    assert {key: summary[key] for key in expected} == expected


def test_ga4_batch_columns_order_tied_events():
    log = read_log(TOOLS / "ga4_batches.csv")
    journeys = log.to_frame().groupby("user")["action"].agg(tuple)
    assert set(journeys) == {("view_item", "add_to_cart", "begin_checkout")}
    assert flow(log).query("step == 1")["action"].tolist() == ["view_item"]
    assert read_log(TOOLS / "ga4_batches.csv", ties="keep").kind == "web"
    assert read_log(TOOLS / "ga4_batches.csv", ties="keep").has_ties


@given(st.lists(st.tuples(*[st.integers(0, 1)] * 3, st.integers(8, 11)), min_size=1))
def test_tie_order_matches_a_sort_and_leaves_equal_keys_tied(rows):
    frame = pd.DataFrame(rows, columns=["user", "second", "batch_page_id", "batch_event_index"])
    export = frame.drop(columns=["user", "second"]).assign(
        user_pseudo_id=frame["user"],
        event_timestamp=(EPOCH + frame["second"]) * 10**6,
        event_name=[f"event {row}" for row in range(len(rows))],
    )
    log = read_log(export)
    ordered = frame.iloc[log.rows]
    assert list(ordered.itertuples(index=False, name=None)) == sorted(rows)
    assert (log.gaps == 0).tolist() == ordered.duplicated().tolist()


def test_process_log_keeps_the_order_of_its_rows():
    events = [(case, step, case) for case in range(9) for step in ("Open", "Check", "Approve")]
    frame = make_frame(events).set_axis(["case_id", "activity", "timestamp"], axis=1)
    assert list_events(frame)[:3] == [("0", "Open"), ("0", "Check"), ("0", "Approve")]
    assert read_log(frame).kind == "cases"
    assert read_log(frame, ties="keep").has_ties


def test_segment_order_counts_once_and_keeps_its_revenue():
    log = read_log(TOOLS / "segment_schema")
    assert log.origin.dropped == {"ping or scroll": 4, "repeated event id": 4}
    assert properties(log)["revenue"].sum() == 80
    assert len(read_log(TOOLS / "segment_schema", drop_retries=False)) == 16


@pytest.mark.parametrize("name", ["$insert_id", "insert_id", "uuid", "messageId", "event_id"])
def test_retry_at_a_later_time_counts_once(name):
    frame = make_frame([("u", "a", 0), ("u", "a", 1), ("u", "a", 2), ("u", "a", 3), ("u", "a", 3)])
    log = read_log(frame.assign(**{name: ["x", "x", "y", None, None]}))
    assert log.rows.tolist() == [0, 2, 3, 4]


def test_event_id_that_users_share_identifies_an_item():
    frame = make_frame([(row % 5, "view", row) for row in range(40)])
    assert len(read_log(frame.assign(event_id=frame.index % 4))) == 40


def test_consent_mode_rows_are_set_aside_with_their_reason():
    summary = describe(read_log(TOOLS / "ga4_consent.csv"))
    assert summary["dropped"] == {"anonymous": 10}
    assert any("consent is refused" in note for note in summary["notes"])


def test_posthog_alias_outranks_an_unmerged_person():
    frame = pd.read_json(TOOLS / "posthog_logout.jsonl", lines=True, dtype=False)
    log = read_log(frame.assign(person_id="person of " + frame["distinct_id"]))
    assert list(log.users) == [f"person of member-{number}" for number in range(3)]


def test_mixpanel_custom_user_id_is_a_property():
    common = {"time": EPOCH, "distinct_id": "ann", "user_id": "a followed user"}
    assert (
        list_events(to_json_lines([{"event": "Follow", "properties": common}] * 2))[0][0] == "ann"
    )


def test_iis_log_behind_a_proxy_has_the_forwarded_users():
    text = "#Fields: date time cs-uri-stem c-ip X-Forwarded-For\n" + "".join(
        f"2025-03-01 10:00:00 /a 10.0.0.2 {forwarded}\n"
        for forwarded in ("192.0.2.1:5120,+10.0.0.9", "2001:db8::1", "-", "unknown")
    )
    assert list(read_log(text.encode()).users) == ["10.0.0.2", "192.0.2.1", "2001:db8::1"]


def test_matomo_visit_without_a_visitor_is_its_own_user():
    action = {"type": "action", "url": "https://shop.example/", "timestamp": EPOCH}
    visits = [{"idVisit": n, "visitorId": False, "actionDetails": [action]} for n in (1, 2)]
    assert list_events(json.dumps(visits).encode()) == [("1", "/"), ("2", "/")]


def test_moodle_placeholder_ids_are_not_users():
    frame = pd.DataFrame({"userid": [0, -1] * 4 + [7], "timecreated": EPOCH})
    log = read_log(frame.assign(eventname="viewed", crud="r"))
    assert (list(log.users), log.origin.dropped) == (["7"], {"anonymous": 8})


def test_xapi_accounts_on_two_systems_are_two_users():
    statements = [
        {
            "actor": {"account": {"homePage": home, "name": "10"}},
            "verb": {"id": "https://verbs.example/opened"},
            "object": {"id": "lesson"},
            "timestamp": "2025-03-01T10:00:00Z",
        }
        for home in ("https://a.example", "https://a.example/", "https://b.example")
    ]
    assert len(read_log(to_json_lines(statements)).users) == 2
    assert list(read_log(to_json_lines(statements[:2])).users) == ["10"]


def test_open_edx_answer_counts_once():
    records = [
        {"username": "ann", "event_source": source, "event_type": name, "time": EPOCH}
        for source, name in [
            ("browser", "problem_check"),
            ("server", "/courses/x/xblock/y/handler/xmodule_handler/problem_check"),
            ("server", "problem_check"),
            ("browser", "problem_graded"),
        ]
    ]
    assert list_events(to_json_lines(records)) == [("ann", "problem_check")]


@pytest.mark.parametrize(
    ("transitions", "expected"),
    [
        (("In Progress", "Wait"), ["Accepted: In Progress", "Accepted: Wait"]),
        (("start", "complete"), ["Accepted"]),
    ],
)
def test_xes_classifier_defines_the_action(transitions, expected):
    events = "".join(
        f'<event><string key="concept:name" value="Accepted"/>'
        f'<string key="lifecycle:transition" value="{transition}"/>'
        '<date key="time:timestamp" value="2025-03-01T10:00:00Z"/></event>'
        for transition in transitions
    )
    classifier = '<classifier name="Activity" keys="concept:name lifecycle:transition"/>'
    text = f"<log>{classifier}<trace>{events}</trace></log>"
    assert [action for _, action in list_events(text.encode())] == expected


@pytest.mark.parametrize("header", ["timestamp\n", ""])
def test_timestamps_alone_are_one_stream(header):
    text = header + "".join(f"2025-03-01 10:0{minute}:00\n" for minute in range(5))
    assert list_events(text.encode()) == [("(everyone)", "(event)")] * 5


def test_only_self_declared_crawlers_are_dropped_by_default():
    agents = [
        "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
        "python-requests/2.32",
        "Mozilla/5.0 (Linux; Android 10; CUBOT X30) AppleWebKit/537.36 Chrome/99 Mobile",
    ]
    frame = make_frame([(user, "a", 0) for user in ("crawler", "script", "phone")])
    users = {
        option: list(read_log(frame.assign(user_agent=agents), drop_crawlers=option).users)
        for option in (None, True, False)
    }
    assert users == {
        None: ["phone", "script"],
        True: ["phone"],
        False: ["crawler", "phone", "script"],
    }


def test_released_file_still_keeps_crawlers_in_an_added_export():
    analysis = load(Path(__file__).parents[1] / "released" / "format-2-pins.lshp")
    export = b"user,action,time,user_agent\nnew,Cart,2024-05-01 10:00:00,Googlebot/2.1\n"
    assert "new" in analysis.edit(added=[export]).log.users


def test_released_recipe_applies_to_a_new_saved_analysis():
    recipe = load(Path(__file__).parents[1] / "released" / "format-1.lshp").recipe
    log = read_log(TOOLS / "ga4_batches.csv")
    assert Analysis(log, recipe).log.digest == log.digest


def test_rare_json_field_is_found():
    records = [{"user": "u", "action": "a", "time": EPOCH + row} for row in range(5000)]
    records[2345] |= {"order": {"revenue": 20}}
    assert len(read_log(to_json_lines(records), where="revenue > 0")) == 1


def test_object_with_ids_for_keys_is_omitted():
    records = [
        {"user": "u", "action": "a", "time": EPOCH + row, "cart": {f"item {row}": 1}}
        for row in range(3000)
    ]
    assert describe(read_log(to_json_lines(records)))["properties"] == []


def list_paths(value, path=()):
    """The reference for the kernel: each path of keys, with the type of its value."""
    if isinstance(value, list):
        return {entry for item in value for entry in list_paths(item, path)}
    if not isinstance(value, dict):
        return set()
    paths = set()
    for key, child in value.items():
        paths.add((*path, key, type(child)))
        paths |= list_paths(child, (*path, key))
    return paths


_TEXT = st.text('ab"\\:{}', max_size=2)
_JSON = st.recursive(
    st.none() | _TEXT,
    lambda values: st.lists(values, max_size=2) | st.dictionaries(_TEXT, values, max_size=2),
    max_leaves=6,
)


@pytest.mark.kernels
@given(st.lists(st.dictionaries(_TEXT, _JSON, max_size=2), min_size=1), st.sampled_from([None, 1]))
def test_records_with_new_fields_match_a_parser(records, indent):
    lines = pa.chunked_array([[json.dumps(record, indent=indent) for record in records]])
    seen = set()
    expected = []
    for index, paths in enumerate(map(list_paths, records)):
        if paths - seen:
            expected.append(index)
        seen |= paths
    np.testing.assert_array_equal(find_records_with_new_fields(lines), expected)
