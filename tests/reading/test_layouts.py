"""Layout detection, on small synthetic files that follow each tool's export schema."""

import json
from pathlib import Path

import pandas as pd
import pyarrow.json
import pyarrow.parquet
import pytest
from factories import ACCESS_LOG

from lshp_core import describe, properties, read_log

LAYOUTS = Path(__file__).parent / "layouts"
EXPECTED = json.loads((LAYOUTS / "expected.json").read_text())
TIME_PREFIX = "2024-03-14 09:00:0"


def to_json_lines(*records):
    return "\n".join(map(json.dumps, records)).encode()


def read_events(source, **options):
    frame = read_log(source, **options).to_frame().sort_values("time")
    return list(zip(frame["user"], frame["action"], strict=True))


@pytest.mark.parametrize("name", EXPECTED)
def test_layout_is_detected_without_options(name):
    summary = describe(read_log(LAYOUTS / name))
    summary |= {"time": summary["columns"]["time"], "first": summary["first"][:19]}
    summary["dropped"].pop("ping or scroll", None)
    summary["dropped"] = sum(summary["dropped"].values())
    expected = {"dropped": 0} | {
        key: value for key, value in EXPECTED[name].items() if key != "note"
    }
    assert {key: summary[key] for key in expected} == expected


def test_layout_is_reported_and_can_be_disabled():
    summary = describe(read_log(LAYOUTS / "amplitude.jsonl"))
    assert (summary["layout"], summary["timezone"]) == ("amplitude", "UTC")
    assert summary["notes"][0] == "Recognised as Amplitude."
    summary = describe(read_log(LAYOUTS / "amplitude.jsonl", layout="none"))
    assert (summary["layout"], summary["timezone"], summary["actions"]) == (None, None, 2)


def test_utc_times_are_converted_to_timezone():
    log = read_log(LAYOUTS / "cloudfront.log", timezone="Europe/Paris")
    assert describe(log)["first"] == "2024-03-14T10:00:00+01:00"


def test_ga4_is_identical_from_json_arrow_and_dataframe():
    table = pyarrow.json.read_json(LAYOUTS / "ga4.jsonl")
    logs = [read_log(source) for source in (LAYOUTS / "ga4.jsonl", table, table.to_pandas())]
    assert len({log.digest for log in logs}) == 1 and "/pricing" in logs[0].actions
    assert "event_params.ga_session_id" in describe(logs[1])["properties"]


def test_json_string_columns_are_expanded():
    frame = pd.read_json(LAYOUTS / "posthog.jsonl", lines=True, dtype=False)
    text = frame.assign(properties=frame["properties"].map(json.dumps)).to_csv(index=False)
    assert read_log(text.encode()).digest == read_log(LAYOUTS / "posthog.jsonl").digest


def test_device_resolves_to_sole_owner_unless_shared():
    rows = ["d1,,a", "d1,7,b", "d2,,c", "d2,7,d", "d2,8,e", "7,null,f"]
    text = "\n".join(
        ["device_id,user_id,event,time", *(f"{row},{TIME_PREFIX}{k}" for k, row in enumerate(rows))]
    )
    assert [user for user, _ in read_events(text.encode())] == [
        "7",
        "7",
        "d2",
        "7",
        "8",
        "device 7",
    ]
    assert len(read_events(text.encode(), user="device_id")) == 6


@pytest.mark.parametrize("anonymous", ["d1", "$device:d1"])
def test_mixpanel_anonymous_id_resolves_to_user(anonymous):
    records = (
        {
            "event": "a",
            "properties": {"time": 1710406800 + k, "distinct_id": distinct_id, "$device_id": "d1"},
        }
        for k, distinct_id in enumerate([anonymous, "ann"])
    )
    assert read_events(to_json_lines(*records)) == [("ann", "a")] * 2


def test_posthog_anonymous_person_resolves_to_identified_person():
    records = (
        {
            "event": "$pageview",
            "timestamp": f"{TIME_PREFIX}{k}",
            "distinct_id": distinct_id,
            "person_id": person,
        }
        | {"properties": {"$device_id": "d1", "$current_url": f"https://s.example{path}"}}
        for k, (distinct_id, person, path) in enumerate(
            [("d1", "p0", "?a=1"), ("ann", "p1", "/#/cart?b")]
        )
    )
    assert read_events(to_json_lines(*records)) == [("p1", "/"), ("p1", "/#/cart")]


def test_segment_warehouse_pages_table_is_read():
    text = (
        "id,received_at,anonymous_id,user_id,path,timestamp\n"
        f"1,{TIME_PREFIX}9,a1,,/x,{TIME_PREFIX}0\n"
        f"2,{TIME_PREFIX}9,a1,ann,/y,{TIME_PREFIX}1"
    )
    assert read_events(text.encode()) == [("ann", "/x"), ("ann", "/y")]


def test_open_edx_events_are_read():
    common_fields = {"username": "ann", "ip": "192.0.2.1", "event": "{}", "context": {"user_id": 5}}
    records = [
        {
            "event_type": "/courses/x/info",
            "event_source": "server",
            "time": f"{TIME_PREFIX}0+00:00",
        },
        {
            "event_type": "play_video",
            "name": "play_video",
            "event_source": "browser",
            "time": f"{TIME_PREFIX}1+00:00",
        },
    ]
    assert read_events(to_json_lines(*(common_fields | record for record in records))) == [
        ("ann", "/courses/x/info"),
        ("ann", "play_video"),
    ]


@pytest.mark.parametrize("form", ["html", "russian", "site-wide"])
def test_moodle_variants_match_csv(form):
    frame = pd.read_csv(LAYOUTS / "moodle_namesakes.csv", dtype=str)
    if form == "russian":
        frame.columns = [
            "Время",
            "Имя",
            "Затронутый",
            "Контекст",
            "Компонент",
            "Событие",
            "Описание",
            "Источник",
            "IP",
        ]
    if form == "site-wide":
        frame = frame.set_axis(list("abcdefghi"), axis=1)
        frame.insert(0, "Kurs", "Maths")
    text = frame.to_html(index=False) if form == "html" else frame.to_csv(index=False)
    assert read_log(text.encode()).digest == read_log(LAYOUTS / "moodle_namesakes.csv").digest


@pytest.mark.parametrize(
    "transform_line",
    [
        lambda line: "shop.example:443 " + line,
        lambda line: line.partition(' "-"')[0],
        lambda line: line.replace(" - - ", ", 10.0.0.1 - - ").replace("Gecko", '\\"Gecko\\"'),
    ],
    ids=["virtual host", "common", "forwarded"],
)
def test_access_log_variants_match_combined_format(transform_line):
    text = "\n".join(map(transform_line, ACCESS_LOG.splitlines()))
    # The Common format has no user agent by which to recognise a crawler.
    logs = (read_log(source.encode(), drop_crawlers=False) for source in (text, ACCESS_LOG))
    assert len({log.digest for log in logs}) == 1


def test_iis_fields_may_change_after_restart():
    text = (
        "#Software: IIS\r\n#Fields: date time cs-uri-stem cs-username c-ip\r\n"
        f"{TIME_PREFIX}0 /a - 192.0.2.1\r\n#Date: {TIME_PREFIX}1\r\n"
        "#Fields: date time c-ip cs-uri-stem cs-username sc-status\r\n"
        f"{TIME_PREFIX}2 192.0.2.1 /b ann 200\r\n"
    )
    assert read_events(text.encode()) == [("ann", "/a"), ("ann", "/b")]


@pytest.mark.parametrize(
    "name_template", ["actionDetails_{n}_{field}", "{field} (actionDetails {n})"]
)
def test_matomo_numbered_columns_are_unpivoted(name_template):
    names = [
        name_template.format(n=n, field=field)
        for n in (0, 1)
        for field in ("type", "url", "timestamp")
    ]
    text = (
        f"idVisit,visitorId,{','.join(names)},country\n"
        "1,v1,action,https://shop.example/a?x=1,1710406800,"
        "action,https://shop.example/b,1710406801,FR\n"
        "2,v2,action,https://shop.example/b,1710406802,,,,DE\n"
    ).encode()
    assert read_events(text) == [("v1", "/a"), ("v1", "/b"), ("v2", "/b")]
    assert describe(read_log(text))["dropped"] == {}


def test_matomo_table_uses_visitor_as_user():
    text = (
        "idlink_va,idvisitor,idvisit,idaction_url_ref,server_time,idaction_url\n"
        f"1,v,1,0,{TIME_PREFIX}0,7\n2,v,1,7,{TIME_PREFIX}1,8"
    )
    assert read_events(text.encode()) == [("v", "7"), ("v", "8")]


def test_moodle_json_without_field_names_is_read():
    rows = [
        [
            f"14/03/24, 09:0{n}",
            "A B",
            "-",
            f"File: {n}",
            "File",
            "viewed",
            description,
            "web",
            "192.0.2.1",
        ]
        for n, description in enumerate(
            ["The user with id '7' viewed", 'The user with id "8" viewed']
        )
    ]
    text = json.dumps([rows]).encode()
    assert read_events(text, time_format="day-first") == [("7", "File: 0"), ("8", "File: 1")]


def test_nginx_json_uses_path_as_action():
    line = {"time_iso8601": "2024-03-14T09:00:00Z", "remote_addr": "192.0.2.1", "remote_user": "-"}
    text = to_json_lines(
        *(line | {"request": f"GET {url} HTTP/1.1"} for url in ("/a?x=1", "/a.css"))
    )
    assert read_events(text) == [("192.0.2.1", "/a")]


@pytest.mark.parametrize(
    "header",
    [
        "CaseID,ActivityID,CompleteTimestamp",
        "_CASE_KEY,ACTIVITY_EN,EVENTTIME",
        "case,event,completeTime",
        "Case ID,Activity,dd-MM-yyyy:HH.mm",
    ],
)
def test_process_column_names_are_detected_as_cases(header):
    rows = (f"{c},{a},{13 + k}-12-2010:11.0{c}" for c in range(5) for k, a in enumerate("abc"))
    summary = describe(read_log("\n".join([header, *rows]).encode()))
    assert (summary["kind"], summary["sessions"], summary["first"]) == (
        "cases",
        5,
        "2010-12-13T11:00:00",
    )


def test_spaces_after_separators_are_ignored():
    text = (LAYOUTS / "snowplow.csv").read_bytes()
    assert read_log(text.replace(b",", b", ")).digest == read_log(text).digest


def test_parquet_lists_and_maps_are_flattened_across_row_groups(tmp_path):
    table = pyarrow.json.read_json(LAYOUTS / "ga4.jsonl")
    tags = [[("n", str(row))] if row % 2 else None for row in range(len(table))]
    map_type = pyarrow.map_(pyarrow.string(), pyarrow.string())
    table = table.append_column("tags", pyarrow.array(tags, map_type))
    pyarrow.parquet.write_table(table, tmp_path / "ga4.parquet", row_group_size=7)
    log = read_log(tmp_path / "ga4.parquet", drop_pings=False)
    assert log.digest == read_log(LAYOUTS / "ga4.jsonl", drop_pings=False).digest
    assert sorted(properties(log)["tags.n"].dropna()) == list(range(1, len(table), 2))
