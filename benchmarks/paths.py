"""Funnel counts checked against ClickHouse; then run time against other tools, and on the page."""

import os
import tempfile
import time
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

import lshp_core as lshp
from benchmarks.common import (
    IS_SMOKE_RUN,
    SPLITS,
    choose_size,
    limit_cases,
    measure_best_time,
    parse_logs_directory,
    print_table,
    read_split,
)
from benchmarks.dashboard import start_server
from benchmarks.meter import Meter
from benchmarks.wide.logs import Shape, get_labels_path, write_simulated_log
from benchmarks.wide.on_page import time_interaction
from lshp_core.paths.default_funnel import propose_steps
from lshp_core.paths.funnels import build_funnel
from lshp_core.runtime.jit import CPU_COUNT
from lshp_core.text.durations import SECOND, parse_duration
from tests.browser.driver import BrowserClient, launch_chromium

SHAPE = Shape(choose_size(400_000, 500), 25, 50, 5)
STEPS = ["page 0", "page 1", "page 10", "page 21"]
RETENTION_QUERY = """
    WITH weeks AS (SELECT DISTINCT user, date_trunc('week', time) AS week FROM events),
    cohorts AS (SELECT week, min(week) OVER (PARTITION BY user) AS cohort FROM weeks)
    SELECT cohort, date_diff('day', cohort, week) // 7 AS period, count(*) AS returned
    FROM cohorts GROUP BY ALL"""


def to_coded_frame(log: lshp.EventLog) -> pd.DataFrame:
    """Return integer-coded events in the log's order, so that other tools get the same input."""
    return pd.DataFrame(
        {"user": log.user_codes, "action": log.action_codes, "time": pd.to_datetime(log.times)}
    )


class ClickHouse:
    def __init__(self, directory: str) -> None:
        from chdb.session import Session

        self.directory = Path(directory)
        self.session = Session(f"{directory}/clickhouse")
        self.session.query(f"SET max_threads = {CPU_COUNT}")

    def load_log(self, log: lshp.EventLog) -> None:
        self.log = log
        path = self.directory / "events.parquet"
        to_coded_frame(log).assign(time=log.times // SECOND).to_parquet(path)
        for statement in (
            "DROP TABLE IF EXISTS events",
            "CREATE TABLE events (user UInt32, action UInt16, time UInt32) ENGINE MergeTree "
            "ORDER BY (user, time)",
            f"INSERT INTO events SELECT * FROM file('{path}')",
            "OPTIMIZE TABLE events FINAL",
        ):
            self.session.query(statement)

    def count_funnel(self, steps: list[str], within: str, in_order: bool = False) -> list[int]:
        codes = self.log.actions.get_indexer(steps).tolist()
        conditions, counts = (
            ", ".join(template.format(value) for value in values)
            for template, values in (
                ("action = {}", codes),
                ("countIf(depth > {})", range(len(steps))),
            )
        )
        seconds = parse_duration(within, "window") // SECOND
        query = (
            f"SELECT {counts} FROM (SELECT windowFunnel({seconds})(time, {conditions}) AS depth "
            f"FROM events WHERE action IN {tuple(codes)} GROUP BY user) "
            f"SETTINGS optimize_aggregation_in_order = {int(in_order)}"
        )
        return list(map(int, str(self.session.query(query, "CSV")).split(",")))


def check_splits(directory: Path, clickhouse: ClickHouse) -> None:
    rng = np.random.default_rng(0)
    rows = {}
    for name in SPLITS:
        matches = []
        for log in read_split(directory, name):
            clickhouse.load_log(log)
            top_actions = log.actions[np.argsort(-log.events_per_action)[:12]]
            proposed = [step.label for step in propose_steps(log, None)]
            for steps in [
                proposed,
                *(rng.choice(top_actions, 4, replace=False).tolist() for _ in range(9)),
            ]:
                for within in ("10m", "1d", "7d"):
                    matches.append(
                        lshp.funnel(log, steps, within)["users"].tolist()
                        == clickhouse.count_funnel(steps, within)
                    )
        rows[name] = {"funnels": str(len(matches)), "equal to windowFunnel": str(sum(matches))}
    print_table("split", rows)


def time_against_other_tools(log: lshp.EventLog, clickhouse: ClickHouse) -> None:
    os.environ["RETENTIONEERING_NO_TRACK"] = "1"
    from retentioneering import Eventstream

    def build_eventstream(paths: np.ndarray) -> Eventstream:
        events = pd.Categorical.from_codes(log.action_codes, log.actions)
        return Eventstream(
            pd.DataFrame(
                {"user_id": paths, "event": events, "timestamp": pd.to_datetime(log.times)}
            )
        )

    def format_row(lshp_seconds: float, other_seconds: float) -> dict[str, str]:
        return {
            "LSHP, s": f"{lshp_seconds:.3f}",
            "peer, s": f"{other_seconds:.3f}",
            "ratio": f"{other_seconds / lshp_seconds:.1f}",
        }

    clickhouse.load_log(log)
    steps = [lshp.Step((name,)) for name in STEPS]
    count_seconds, counts = measure_best_time(
        7, lambda: build_funnel(log, steps).count_users().tolist()
    )
    reference_seconds, expected = min(
        measure_best_time(7, partial(clickhouse.count_funnel, STEPS, "7d", in_order))
        for in_order in (False, True)
    )
    assert counts == expected, (counts, expected)
    rows = {"funnel counts, ClickHouse": format_row(count_seconds, reference_seconds)}
    rows["whole funnel table, ClickHouse's counts"] = format_row(
        measure_best_time(7, partial(lshp.funnel, log, STEPS))[0], reference_seconds
    )

    # Retentioneering has no window, and takes any ids as paths: first users, then sessions.
    count_seconds, counts = measure_best_time(
        7, lambda: build_funnel(log, steps, "520w").count_users().tolist()
    )
    reference_seconds, funnel_data = measure_best_time(
        5, partial(build_eventstream(log.user_codes).funnel_data, STEPS)
    )
    assert counts == [step["unique_paths"] for step in funnel_data["steps"]]
    rows["funnel counts, Retentioneering"] = format_row(count_seconds, reference_seconds)
    reference_seconds = measure_best_time(
        3, partial(build_eventstream(log.session_codes).step_sankey_data, 10)
    )[0]
    flow_seconds = measure_best_time(7, partial(lshp.flow, log, n_steps=10))[0]
    rows["ten-step flow, Retentioneering by session"] = format_row(flow_seconds, reference_seconds)
    rows["ten-step flow, Retentioneering by user"] = format_row(
        flow_seconds,
        measure_best_time(3, partial(build_eventstream(log.user_codes).step_sankey_data, 10))[0],
    )

    database = duckdb.connect()
    database.from_df(to_coded_frame(log)).create("events")
    reference_seconds, expected = measure_best_time(5, lambda: database.sql(RETENTION_QUERY).df())
    lshp_seconds, table = measure_best_time(7, partial(lshp.retention, log))
    merged = table.merge(
        expected.assign(cohort=expected["cohort"].dt.strftime("%Y-%m-%d")),
        "left",
        ["cohort", "period"],
    )
    assert (merged["returned_x"] == merged["returned_y"].fillna(0)).all()
    print_table(
        f"{len(log):,} events",
        rows | {"weekly retention, DuckDB": format_row(lshp_seconds, reference_seconds)},
    )


def time_page_controls(path: Path) -> None:
    with start_server() as (url, _), sync_playwright() as playwright:
        client = BrowserClient(launch_chromium(playwright), url).open_path()
        if not IS_SMOKE_RUN:  # loads the kernels
            client.click_button("Phone shop").open_page("Paths").click_text("Flow").click_text(
                "Retention"
            ).open_page("Overview")
        client.upload_files(path)
        client.open_page("Data").click_text("Labels and names").upload_files(
            get_labels_path(path), label="Labels by"
        )
        page = client.page

        def prepare_option(label: str, text: str = ""):
            field = page.get_by_role("combobox", name=label).first
            field.scroll_into_view_if_needed()
            client.wait_until_idle()  # otherwise scrolling would close the dropdown
            field.click()
            if text:
                field.fill(text)
            (option := page.get_by_role("option", name=text, selected=False).first).wait_for()
            return option.click

        def prepare_click(text: str):
            return page.get_by_test_id("stMain").get_by_text(text, exact=True).first.click

        def prepare_segment():
            client.click_button("New").select_option("Any of the actions", "page 0")
            return page.get_by_role("button", name="Save and apply").click

        controls = {
            "open the page": lambda: (
                page.locator(".st-key-menu").get_by_role("link", name="Paths").click
            ),
            "window": partial(prepare_option, "Within", "1d"),
            "open the steps": partial(prepare_click, "Steps"),
            "add a step": partial(prepare_option, "Add a step", "page 10"),
            "another": partial(prepare_option, "Add a step", "page 21"),
            "those who dropped off": partial(prepare_option, "Before step"),
            "break down": partial(prepare_option, "Break down by", "bought"),
            "one session": partial(prepare_option, "Within", "visit"),
            "Flow": partial(prepare_click, "Flow"),
            "anchor": partial(prepare_option, "From", "page 10"),
            "around": partial(prepare_click, "Around"),
            "collapse": partial(prepare_click, "Collapse repeats"),
            "Retention": partial(prepare_click, "Retention"),
            "by month": partial(prepare_click, "Month"),
            "by day": partial(prepare_click, "Day"),
            "an action": partial(prepare_option, "Coming back to", "page 10"),
            "retention by label": partial(prepare_option, "Break down by", "bought"),
            "a new segment": prepare_segment,
        }
        rows = {}
        for name, prepare in limit_cases(controls.items()):
            interaction = prepare()
            time.sleep(0.3)
            cost = time_interaction(client, interaction, Meter(os.getpid()), reruns=True)
            rows[name] = {"s": f"{cost.seconds:.2f}"}
        print_table("control, until the page is drawn", rows)


def main() -> None:
    directory = parse_logs_directory(__doc__)
    with tempfile.TemporaryDirectory() as temp_directory:
        path = write_simulated_log(SHAPE, Path(temp_directory) / "log.csv")
        if not IS_SMOKE_RUN:
            clickhouse = ClickHouse(temp_directory)
            check_splits(directory, clickhouse)
            time_against_other_tools(lshp.read_log(path), clickhouse)
            clickhouse.session.close()
        time_page_controls(path)


if __name__ == "__main__":
    main()
