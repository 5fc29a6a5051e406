import pandas as pd
import pytest
from babel.dates import format_datetime
from hypothesis import given
from hypothesis import strategies as st

from lshp_core import InputError, NeedsChoice, describe, read_log
from lshp_core.reading.times.parsed_times import UNPARSED, ParsedTimes
from lshp_core.reading.times.time_inference import count_rows_by_day
from lshp_core.text.durations import DAY


def make_log_with_times(times, **options):
    rows = [f'u,a{index},"{time}"' for index, time in enumerate(times)]
    return read_log("\n".join(["user,action,time", *rows]).encode(), **options)


def parse_times(times, **options):
    return [
        str(time.tz_localize(None))
        for time in make_log_with_times(times, **options).to_frame()["time"]
    ]


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-21T17:06:00",
        "2024-03-21 17:06",
        "2024-03-21T17:06:00.000Z",
        "2024-03-21 17:06:00,000",
        "2024-03-21T18:06:00+01:00",
        "2024-03-21 22:36:00 +0530",
        "2024-03-21 12:06:00-05",
        "2024-03-21 22:36 GMT+5:30",
        "2024-03-21 17:06:00.0000000",
        "2024-03-21 17:06:00 UTC",
        "2024-03-21 13:06:00 EDT",
        "2024-03-21 18:06:00 Europe/Paris",
        "2024-03-21T18:06:00+01:00[Europe/Paris]",
        "2024-03-21 18:06:00 +0100 CET",
        "2024/3/21 17:06",
        "2024.03.21 17:06:00",
        "20240321T170600Z",
        "20240321170600",
        "202403211706",
        "2024-03-21_17-06-00",
        "21/03/2024 17:06",
        "21.3.24 17.06",
        "21-03-2024, 17:06:00",
        "3/21/2024 5:06 PM",
        "3/21/24 5:06:00pm",
        "3/21/2024 5:06\u202fPM",
        "21/03/2024 5:06 p.m.",
        "17:06 21/03/2024",
        " 21/03/2024  17:06 ",
        "21/03/2024 17h06",
        "21 March 2024, 5:06 PM",
        "21-MAR-24 17:06",
        "Mar 21st, 2024 at 5:06 pm",
        "Thursday, 21 March 2024, 5:06 PM",
        "Thu, 21 Mar 2024 17:06:00 GMT",
        "Thu Mar 21 17:06:00 +0000 2024",
        "[21/Mar/2024:18:06:00 +0100]",
        "Thu Mar 21 2024 18:06:00 GMT+0100 (Central European Standard Time)",
        "2024年3月21日 17:06",
        "1711040760",
        "1711040760.0",
        "1711040760,000",
        "1711040760000",
        "1711040760000000",
        "1711040760000000000",
        "1.71104076e9",
        "45372.7125",
        "45372,7125",
    ],
)
def test_time_format_is_inferred(text):
    assert parse_times([text]) == ["2024-03-21 17:06:00"]


def test_mixed_formats_share_one_day_month_order():
    times = [
        "01/03/2024 05:26",
        "2/3/24 5:26:07 PM",
        "2024-03-03T01:00:00",
        "13/03/2024",
        "14 Sept 2024 10:00",
    ]
    assert parse_times(times) == [
        "2024-03-01 05:26:00",
        "2024-03-02 17:26:07",
        "2024-03-03 01:00:00",
        "2024-03-13 00:00:00",
        "2024-09-14 10:00:00",
    ]


def test_day_month_order_is_inferred_from_rows_outside_sample():
    times = [f"03/0{n % 9 + 1}/2024 05:{n % 60:02}" for n in range(6000)]
    times[3001:3011] = ["03/13/2024 05:00"] * 10
    assert parse_times(times)[-1] == "2024-03-13 05:00:00"


def test_placeholder_date_does_not_determine_day_month_order():
    with pytest.raises(NeedsChoice, match="day or the month"):
        parse_times(["01/03/2024 05:26", "02/03/2024 05:26", "12/31/9999 00:00"])


def test_mixed_day_month_orders_raise_error():
    with pytest.raises(InputError, match="mix two orders"):
        parse_times(["13/03/2024 05:26", "03/14/2024 05:26", "01/03/2024 05:26"])


def test_two_digit_year_defaults_to_last_field():
    assert parse_times(["24/03/21 17:06"]) == ["2021-03-24 17:06:00"]
    assert parse_times(["24/03/21 17:06"], time_format="year-first") == ["2024-03-21 17:06:00"]


def test_invalid_date_is_rejected_without_rollover():
    log = make_log_with_times(["2024-02-28 10:00", "2024-02-30 10:00"])
    assert log.origin.rejected_rows.dropped == {"unreadable time": 1}


def test_nanosecond_precision_is_preserved():
    log = make_log_with_times(["1711040760000000001", "1711040760000000002"])
    assert list(log.times % 10) == [1, 2]


def test_plain_numbers_require_unit():
    with pytest.raises(NeedsChoice, match=r"plain numbers.*time_format="):
        parse_times([0, 1.5, 900])
    assert parse_times([0, 1.5, 900], time_format="days") == [
        "1970-01-01 00:00:00",
        "1970-01-02 12:00:00",
        "1972-06-19 00:00:00",
    ]


def test_spreadsheet_rounded_epochs_raise_error():
    with pytest.raises(InputError, match="rounded"):
        parse_times(["1.71104E+12", "1.71105E+12"])


def test_yearless_dates_accept_year_range():
    assert parse_times(["30 Dec 23:00", "2 Jan 01:00"], year="2023-2024") == [
        "2023-12-30 23:00:00",
        "2024-01-02 01:00:00",
    ]


def test_timezone_converts_epochs_and_corrects_gaps_across_dst():
    assert (
        describe(make_log_with_times([1711040760], timezone="Europe/Paris"))["first"]
        == "2024-03-21T18:06:00+01:00"
    )
    dst_transition_times = ["2024-03-31 01:55", "2024-03-31 03:05"]
    assert make_log_with_times(dst_transition_times).n_sessions == 2
    assert make_log_with_times(dst_transition_times, timezone="Europe/Paris").n_sessions == 1


@pytest.mark.parametrize("order", [["time"], ["user", "time"]])
@pytest.mark.parametrize("is_oldest_first", [True, False])
def test_repeated_dst_hour_is_resolved_by_row_order(order, is_oldest_first):
    instants = pd.date_range("2024-10-26 22:00", periods=60, freq="7min", tz="UTC")
    frame = pd.DataFrame({"user": [*"uvw"] * 20, "action": range(60), "time": instants})
    sorted_frame = frame.sort_values(order, ascending=is_oldest_first)
    local_times = sorted_frame["time"].dt.tz_convert("Europe/Paris").dt.strftime("%Y-%m-%d %H:%M")
    actual = read_log(sorted_frame.assign(time=local_times), timezone="Europe/Paris").to_frame()
    assert actual["time"].tolist() == frame.sort_values(["user", "time"])["time"].tolist()

    shuffled = read_log(
        sorted_frame.assign(time=local_times).sample(frac=1, random_state=0),
        timezone="Europe/Paris",
    )
    assert not shuffled.to_frame()["time"].between("2024-10-27 01:00Z", "2024-10-27 01:59Z").any()


def test_mixed_aware_and_naive_times_require_timezone():
    times = ["2024-03-21 18:06:00+01:00", "2024-03-21 18:07:00"]
    with pytest.raises(NeedsChoice, match="timezone="):
        parse_times(times)
    assert parse_times(times, timezone="Europe/Paris") == [
        "2024-03-21 18:06:00",
        "2024-03-21 18:07:00",
    ]


@pytest.mark.parametrize(
    "outlier",
    [
        "1970-01-01 00:00",
        "1969-12-31 19:00",
        "1899-12-30 00:00",
        "0001-01-01 00:00",
        "2038-01-19 03:14",
        "2099-12-31 00:00",
        "9999-12-31 23:59",
        "2084-03-01 10:00",
        "1984-03-01 10:00",
    ],
)
def test_placeholder_and_outlier_dates_are_rejected(outlier):
    log = make_log_with_times([*pd.date_range("2024-03-01", periods=30, freq="7min"), outlier])
    assert log.origin.rejected_rows.dropped == {"placeholder date": 1}


def test_epoch_zero_is_rejected_as_placeholder():
    log = make_log_with_times([1711040760, 1711040761, 1711040762, 0, -1])
    assert log.origin.rejected_rows.dropped == {"placeholder date": 2}


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("1960-01-01", "2024-01-01", freq="200D"),
        [*pd.date_range("2024-03-01", periods=300, freq="D"), "2019-06-01 10:00"],
        pd.date_range("1970-01-01", periods=50, freq="7min"),
    ],
)
def test_long_or_early_log_retains_all_rows(times):
    assert len(make_log_with_times(times)) == len(times)


@pytest.mark.parametrize(("frequency", "gap"), [("D", "1 day"), ("h", "1 hour")])
def test_coarse_resolution_widens_session_gap_with_note(frequency, gap):
    times = pd.date_range("2024-03-01", periods=20, freq=frequency).delete([5, 6])
    summary = describe(make_log_with_times(times))
    assert (summary["session_gap"], summary["sessions"]) == (gap, 2)
    assert "too coarse" in summary["notes"][0]
    assert make_log_with_times(times, session_gap="30m").n_sessions == 18


@given(
    st.lists(
        st.tuples(
            st.sampled_from([UNPARSED, -5, 0, 7, DAY - 1, 3 * DAY + 2]),
            st.booleans(),
            st.booleans(),
        )
    )
)
@pytest.mark.kernels
def test_daily_counts_match_pandas_groupby(rows):
    frame = pd.DataFrame(rows, columns=["time", "yearless", "zoned"]).astype(
        {"time": "int64", "yearless": bool, "zoned": bool}
    )
    parsed = ParsedTimes(
        frame["time"].to_numpy(),
        "",
        frame["zoned"].to_numpy(),
        yearless=frame["yearless"].to_numpy(),
    )
    frame = frame[frame["time"] != UNPARSED]
    time_of_day = (frame["time"] % DAY).where(~frame["zoned"])
    expected = time_of_day.groupby([frame["yearless"], frame["time"] // DAY]).agg(
        ["size", "count", "min", "max"]
    )
    actual = count_rows_by_day(parsed).days[
        ["yearless", "day", "rows", "unzoned", "earliest", "latest"]
    ]
    assert actual.to_numpy().tolist() == expected.fillna(0).reset_index().to_numpy().tolist()


@pytest.mark.parametrize(
    "text",
    [
        "21 mars 24, 17:06:00",
        "jeudi 21 mars 2024 à 17:06",
        "21. März 2024 17:06",
        "Do., 21-Mrz-2024 17:06",
        "21 de marzo de 2024, 17:06",
        "quinta-feira, 21 de março de 2024 às 17:06",
        "21 мар. 2024 г., 17:06",
        "21 marca 2024 17:06",
        "21 mrt 2024 17:06",
    ],
)
def test_non_english_month_names_are_parsed(text):
    assert parse_times([text]) == ["2024-03-21 17:06:00"]


def test_month_names_are_parsed_despite_similar_weekday_names():
    days = pd.date_range("2024-01-02 17:06", periods=52, freq="7D")  # Tuesdays: "mar."
    for language in ("fr", "es", "de", "it", "pt", "nl", "ru", "pl", "tr", "sv"):
        times = [format_datetime(day, "EEE d MMM y, HH:mm", locale=language) for day in days]
        assert parse_times(times) == list(map(str, days)), language


def test_year_first_order_requires_high_odds():
    consecutive_days = [f"24/03/{day} 09:00" for day in range(14, 28)]
    assert parse_times(consecutive_days)[-1] == "2024-03-27 09:00:00"
    assert parse_times([f"{day}/03/24 09:00" for day in range(14, 28)])[-1] == "2024-03-27 09:00:00"
    monthly = [f"15/{month:02}/{year} 09:00" for year in range(20, 25) for month in range(1, 13)]
    for ambiguous_times in (["22/03/14 09:00", "24/06/20 09:00"], monthly):
        with pytest.raises(NeedsChoice, match="year come first"):
            parse_times(ambiguous_times)
