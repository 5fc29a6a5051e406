import csv
import gzip
import io
import json
from datetime import datetime, timedelta

import openpyxl
import pandas as pd
import polars
import pyarrow as pa
import pytest
from factories import make_zip
from hypothesis import given, settings
from hypothesis import strategies as st

from lshp_core import InputError, NeedsChoice, describe, properties, read_log
from lshp_core.reading import table
from lshp_core.reading.formats import decompression

NAMES = [
    "008",
    "8",
    "NA",
    "null",
    "9223372036854775807",
    "Zoë",
    "€5",
    'a "b", c',
    "x;y|z",
    "two\nlines",
    "it's",
    "=1+1",
    "C:\\dir",
]
TIME_FORMATS = [
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M:%SZ",
    "%d/%m/%Y %H:%M:%S",
    "%m/%d/%y %I:%M:%S %p",
    "%d.%m.%Y, %H:%M:%S",
    "%b %d, %Y %H:%M:%S",
    "epoch",
]
HEADER = ["user", "action", "time"]
START = datetime(2024, 3, 13, 5, 26, 7)

EVENT_ROWS = st.lists(
    st.tuples(
        st.sampled_from(NAMES),
        st.sampled_from(NAMES),
        st.integers(0, 3 * 10**6).map(lambda s: START + timedelta(seconds=s)),
    ),
    min_size=2,
    max_size=12,
).map(lambda rows: [("first", "start", START), *rows])


def list_sorted_events(log):
    frame = log.to_frame()
    return sorted(
        zip(frame["user"], frame["action"], frame["time"].dt.tz_localize(None), strict=True)
    )


def format_rows(rows, time_format):
    epoch = datetime(1970, 1, 1)
    return [
        [
            user,
            action,
            int((time - epoch).total_seconds())
            if time_format == "epoch"
            else time.strftime(time_format),
        ]
        for user, action, time in rows
    ]


def to_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def make_workbook(**sheets):
    book = openpyxl.Workbook()
    data = io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    book.save(data)
    return data.getvalue()


@settings(max_examples=150)
@given(
    EVENT_ROWS,
    st.sampled_from(TIME_FORMATS),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sets(
        st.sampled_from(["title", "blank", "footer", "short", "gzip", "zip", "upper", "reorder"])
    ),
)
def test_delimited_text_round_trips(
    rows, time_format, separator, line_end, quoting, encoding, variations
):
    grid = [
        [name.upper() if "upper" in variations else name for name in HEADER],
        *format_rows(rows, time_format),
    ]
    if "reorder" in variations:
        grid = [row[::-1] for row in grid]
    if "short" in variations:
        grid[0].append("note")
        grid[-1].append("only here")
    if "blank" in variations:
        grid[2:2] = [[], ["", "", ""]]
    if "title" in variations:
        grid[:0] = [["Activity report"], ["Exported", "2024-05-01 10:00"], []]
    if "footer" in variations:
        grid.append([f"{len(rows)} rows"])
    data = (
        to_csv(grid, delimiter=separator, lineterminator="\r\n", quoting=quoting)
        .replace("\r\n", line_end)
        .encode(encoding)
    )
    data = gzip.compress(data) if "gzip" in variations else data
    data = (
        make_zip({"export/log.csv": data, "README.txt": "An export."})
        if "zip" in variations
        else data
    )

    log = read_log(data)
    assert list_sorted_events(log) == sorted(rows)
    assert sum(log.origin.rejected_rows.dropped.values()) == ("footer" in variations)


@given(
    EVENT_ROWS,
    st.sampled_from(["xlsx", "parquet", "jsonl", "json", "frame", "parts", "headerless"]),
)
def test_other_formats_round_trip(rows, source_format):
    frame = pd.DataFrame(rows, columns=HEADER)
    records = [
        {"event": action, "context": {"user": user, "ts": time}}
        for user, action, time in format_rows(rows, "epoch")
    ]
    text = format_rows(rows, TIME_FORMATS[0])
    source, options = {
        "xlsx": lambda: (
            make_workbook(Notes=[["Made by hand"]], Log=[["Report"], HEADER, *rows]),
            {},
        ),
        "parquet": lambda: (frame.to_parquet(), {}),
        "jsonl": lambda: ("\n".join(map(json.dumps, records)).encode(), {}),
        "json": lambda: (json.dumps({"events": records}, indent=2).encode(), {}),
        "frame": lambda: (frame.astype({"action": "category"}), {}),
        "parts": lambda: (
            [
                to_csv([HEADER, *text[:2]]).encode(),
                frame[2:].rename(columns=str.title).iloc[:, ::-1].to_parquet(),
            ],
            {},
        ),
        "headerless": lambda: (to_csv(text).encode(), {"user": 1, "action": 2}),
    }[source_format]()
    assert list_sorted_events(read_log(source, **options)) == sorted(rows)


def make_valid_files():
    rows = [(f"u{n % 3}", f"a{n % 2}", START + timedelta(minutes=n)) for n in range(8)]
    text = to_csv([HEADER, *format_rows(rows, TIME_FORMATS[2])]).encode()
    lines = "\n".join(
        json.dumps(dict(zip(HEADER, row, strict=True))) for row in format_rows(rows, "epoch")
    )
    frame = pd.DataFrame(rows, columns=HEADER)
    return [
        text,
        lines.encode(),
        gzip.compress(text),
        make_zip({"a.csv": text}),
        frame.to_parquet(),
        make_workbook(Log=[HEADER, *rows]),
    ]


@st.composite
def generate_corrupt_files(draw, files=make_valid_files()):  # noqa: B008
    data = bytearray(draw(st.sampled_from(files)))
    for _ in range(draw(st.integers(1, 4))):
        offset = draw(st.integers(0, len(data)))
        noise = st.binary(max_size=4) | st.sampled_from(
            [b'"', b",", b"\n", b"\0", b"9" * 30, b"%", b"{", b"e999"]
        )
        data[offset : offset + draw(st.sampled_from([0, 1, 4, 10**6]))] = draw(noise)
    return bytes(data)


@settings(max_examples=400)
@given(
    st.binary(max_size=200)
    | st.text("ab1209,;\t\n\r\"':/- .{}[]\\", max_size=80).map(str.encode)
    | generate_corrupt_files()
)
def test_arbitrary_bytes_give_log_or_input_error(data):
    try:
        summary = describe(read_log(data))
    except InputError as error:
        assert len(str(error)) > 20
    else:
        assert summary["rows_read"] == summary["events"] + sum(summary["dropped"].values())


@pytest.mark.parametrize(
    ("text", "action"),
    [
        ('user, action, time\nu, "a, b", 1709270760\nv, "a, b", 1709270761\n', "a, b"),
        ("'user','action','time'\n'u','a, b','1709270760'\n'v','a, b','1709270761'\n", "a, b"),
        (
            'user,action,time\nu,"6\\" wide, red",1709270760\nv,"6\\" wide, red",1709270761\n',
            '6" wide, red',
        ),
        ('user\taction\ttime\nu\t"Heroes\t1709270760\nv\t"Heroes\t1709270761\n', '"Heroes'),
        ("user action time\nu a 1709270760\nv a 1709270761\n", "a"),
        ("sep=;\nuser;action;time\nu;a;1709270760\nv;a;1709270761\n", "a"),
        ("user,action,time\nu,a,1709270760,\nv,a,1709270761,\n", "a"),
        ("1::20::5::978300760\n2::21::3::978302109\n", "20"),
        (
            '::1 - - [01/Mar/2024:05:26:00 +0100] "GET /a HTTP/1.1" 200 1\n'
            'h - - [01/Mar/2024:05:27:00 +0100] "GET /a HTTP/1.1" 200 1\n',
            "/a",
        ),
    ],
)
def test_dialect_is_detected(text, action):
    log = read_log(text.encode())
    assert len(log.users) == 2 and action in log.actions and not log.origin.rejected_rows.dropped


def test_overlong_row_is_rejected_and_row_order_is_preserved():
    log = read_log(
        b"user,time,action,note\nu,1709270760,c\nu,1709270760,x,y,z\n"
        b"u,1709270760,b,n\nu,1709270760,a\n",
        ties="row-order",
    )
    assert log.to_frame()["action"].tolist() == ["c", "b", "a"]
    assert log.origin.rejected_rows.to_frame().iloc[0].tolist() == [
        2,
        "malformed row",
        "u",
        "1709270760",
        "x",
        "y,z",
    ]


@pytest.mark.parametrize("last_column", ["time", "query"])
def test_unclosed_quote_raises_error(last_column):
    rows = [
        f"u,a,2024-03-01 05:{minute:02}" + (",q" if last_column == "query" else "")
        for minute in range(30)
    ]
    rows[20] = (
        rows[20].replace(",q", ',"q') if last_column == "query" else rows[20].replace(",a", ',"a')
    )
    header = "user,action,time,query" if last_column == "query" else "user,action,time"
    with pytest.raises(InputError, match="quote"):
        read_log("\n".join([header, *rows]).encode())


def test_malformed_json_line_is_rejected_and_mixed_types_become_strings():
    lines = [
        '{"user": 12345678901234567890123, "event": "a", "time": 1709270760}',
        '{"user": "x", "ev',
        '{"user": "008", "event": 5, "time": "1709270761"}',
    ]
    log = read_log("\n".join(lines).encode())
    assert list(log.users) == [
        "008",
        "12345678901234567890123",
    ] and log.origin.rejected_rows.dropped == {"malformed row": 1}


@pytest.mark.parametrize(
    ("name", "encoding", "label"),
    [
        ("Корзина", "cp1251", "Windows-1251"),
        ("Zoë Ünal", "cp1252", "Windows-1252"),
        ("加入购物车", "gb18030", "GB18030"),
        ("カートに追加", "cp932", "Shift JIS"),
    ],
)
def test_encoding_is_detected_from_late_rows_and_reported(name, encoding, label):
    text = "user,action,time\n" + "u,a,1709270760\n" * 90_000 + f"u,{name},1709270760\n"
    log = read_log(text.encode(encoding))
    assert name in log.actions and f"read as {label}: “{name}”" in describe(log)["notes"][0]


def test_explicit_encoding_tolerates_invalid_byte_but_not_wrong_encoding():
    data = "user,action,time\nu,Корзина,1709270760\n"
    assert "Корзина" in read_log(data.encode() + b"u,caf\xe9,1709270761", encoding="utf-8").actions
    with pytest.raises(InputError, match="not text in utf-8"):
        read_log(data.encode("cp1251"), encoding="utf-8")


def test_arrow_streams_are_read():
    columns = {"user": ["u", "v"], "action": ["a", "b"], "time": [START, START]}
    frame = polars.DataFrame(columns).with_columns(polars.col("action").cast(polars.Categorical))
    for source in (frame, pa.table(columns), pa.table(columns).to_reader()):
        assert list_sorted_events(read_log(source)) == [("u", "a", START), ("v", "b", START)]


def test_unconvertible_dataframe_column_is_ignored():
    frame = pd.DataFrame(
        {"user": "u", "action": "a", "time": START, "z": [1j, 2j], "o": [[1], ["x", 2]]}
    )
    log = read_log(frame)
    assert len(log) == 2 and "“z”, “o”" in describe(log)["notes"][0]


def test_float_ids_with_missing_value_are_read_as_integers():
    frame = pd.DataFrame(
        {"user": [17850000001.0, None], "action": [True, False]},
        index=pd.DatetimeIndex([START, START]),
    )
    assert list(read_log(frame).users) == ["17850000001"]


def test_multiple_log_sheets_require_sheet_option():
    data = make_workbook(
        March=[HEADER, ["u", "a", START]], April=[HEADER, ["v", "a", START], ["w", "a", START]]
    )
    with pytest.raises(NeedsChoice, match="sheet="):
        read_log(data)
    assert [len(read_log(data, sheet=sheet)) for sheet in ("March", "April", "all")] == [1, 2, 3]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"", "empty"),
        (b"user,action,time\n", "empty"),
        (pd.DataFrame(columns=HEADER), "empty"),
        ("no/such/file.csv", "no file at"),
        (b"%PDF-1.7", "is a PDF"),
        (b"user,time\nu,1709270760\n", "No column holds the action"),
        (
            [b"user,action,time\nu,a,1709270760\n", b"sku,price,stock\n1,2,3\n"],
            "not parts of one log",
        ),
        (gzip.compress(b"user,action,time\nu,a,1709270760\n")[:-9], "damaged"),
    ],
)
def test_invalid_source_raises_descriptive_error(source, message):
    with pytest.raises(InputError, match=message):
        read_log(source)


@pytest.mark.parametrize("compress", [gzip.compress, lambda data: make_zip({"a.csv": data})])
def test_archive_exceeding_size_limit_raises_error(compress, monkeypatch):
    monkeypatch.setattr(decompression, "MAX_BYTES", 10**5)
    with pytest.raises(InputError, match="unpacks to more than"):
        read_log(compress(b"u,a,1709270760\n" * 10**4))


def test_row_action_and_cell_limits_raise_error(monkeypatch):
    with pytest.raises(InputError, match=r"200,001 different actions.*fold_rare="):
        read_log(pd.DataFrame({"user": "u", "action": range(200_001), "time": START}))
    book = openpyxl.Workbook()
    data = io.BytesIO()
    book.active["A1"] = book.active["XFD1048576"] = "stray"
    book.save(data)
    with pytest.raises(InputError, match="XFD1048576"):
        read_log(data.getvalue())
    monkeypatch.setattr(table, "MAX_EVENTS", 1000)
    with pytest.raises(InputError, match="the limit is 1,000"):
        read_log(b"u,a,1709270760\n" * 1001)


def test_json_keys_may_differ_in_case_be_empty_or_mix_types():
    event = {"user": "u", "action": "a", "time": 1709270760}
    extra_fields = [
        {"plan": "x", "Plan": "y", "": "z", "a'/\"b\0": {"c": 1}},
        {"plan": {"tier": "pro"}},
    ]
    log = read_log("\n".join(json.dumps(event | fields) for fields in extra_fields).encode())
    actual = properties(log)
    assert actual.iloc[0].tolist()[:3] == ["x", "y", 1] and actual["plan.tier"][1] == "pro"
