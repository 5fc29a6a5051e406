"""End-to-end tests from upload to export, and isolation between clients of one server."""

import io
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from factories import make_frame
from playwright.sync_api import expect

from lshp_app.navigation import PAGES
from lshp_core import LSHP, read_log, simulate
from lshp_core.hawkes.simulation import generate_random_weights
from lshp_core.text.rich_text import as_text
from lshp_core.views.common.finding_text import build_fit_findings

pytestmark = pytest.mark.slow

INJECTION_NAMES = [
    "<img src=x onerror=alert(1)>",
    "![x](http://127.0.0.1:9/)",
    "=1+1",
    "__init__",
    "101",
]


def open_report_offline(chromium, report, directory):
    """Return the report's page, and a list that collects its requests, errors and dialogs."""
    (directory / "report.html").write_bytes(report)
    page = chromium.new_context(offline=True).new_page()
    unexpected_events = []
    page.on(
        "request",
        lambda request: (
            request.url.endswith("report.html") or unexpected_events.append(request.url)
        ),
    )
    for event in ("pageerror", "dialog"):
        page.on(event, lambda payload: unexpected_events.append(payload))
    page.goto((directory / "report.html").as_uri())
    expect(page.locator(".chart:not(.js-plotly-plot)")).to_have_count(0)
    return page, unexpected_events


def test_sample_walkthrough_renders_pages_and_exports(create_client, chromium, tmp_path):
    client = create_client().click_button("Phone shop")
    assert "The largest drop-off is" in client.text and "Checkout leads to Purchase" in client.text
    assert "among device = mobile" in client.click_button("See it on Changes").text
    assert "Unproven" in client.open_page("Influence").text
    assert "the model gives" in client.open_page("Journeys").text
    assert (
        "Most clearly, after Checkout, Purchase came next"
        in client.open_page("Groups").select_option("against", "desktop").text
    )
    assert (
        client.open_page("Forecast")
        .click_text("What if")
        .select_option("Then", "Checkout")
        .get_tick_labels("what-if", "y")[0]
        == "Purchase"
    )

    assert "to Purchase within 7 days" in client.open_page("Paths").text
    client.click_text("Flow").find_chart("flow").locator(".bars .point path").nth(1).click(
        force=True
    )
    assert re.search("sessions have .* at step [+]1", client.wait_until_idle().text)

    client.open_page("Share")
    page, unexpected_events = open_report_offline(
        chromium, client.download_file("share-html"), tmp_path
    )
    text = page.inner_text("body")
    assert (
        "Phone shop (simulated)" in text
        and "Two groups side by side" in text
        and "shopper-" not in page.content()
    )
    page.locator(".chart:has(.hm)").get_by_text("→", exact=True).first.hover(force=True)
    expect(page.locator(".hovertext")).to_be_visible()
    assert page.pdf().startswith(b"%PDF") and unexpected_events == []
    page.context.close()
    assert (
        "Forecasts"
        in openpyxl.load_workbook(
            io.BytesIO(client.download_file("share-xlsx")), read_only=True
        ).sheetnames
    )

    (tmp_path / "shop.lshp").write_bytes(client.download_file("share-lshp"))
    other_client = create_client().upload_files(tmp_path / "shop.lshp")
    np.testing.assert_equal(
        other_client.get_traces("heatmap"), client.open_page("Overview").get_traces("heatmap")
    )
    assert (
        "This is a saved analysis" in other_client.open_page("Data").text
        and "device = " in other_client.open_page("Groups").text
    )


def test_analysis_url_survives_reload_and_is_private_to_client(create_client, simulated_csv):
    client = (
        create_client()
        .upload_files(simulated_csv)
        .open_page("Fit")
        .fill_input("β_m, as in the paper", 12)
        .open_page("Influence")
    )
    before = client.get_traces("heatmap")
    url = client.page.url
    client.page.reload()
    client.find_chart("heatmap").wait_for()
    np.testing.assert_equal(client.wait_until_idle().get_traces("heatmap"), before)
    other_client = create_client().open_path(url.removeprefix(client.url + "/"))
    assert "No log is open" in other_client.text and "simulated.csv" not in other_client.text
    client.page.go_back()
    expect(client.page.get_by_role("heading", name="Fit", exact=True)).to_be_visible()


def test_names_are_escaped_on_all_pages_and_in_exports(client, chromium, tmp_path):
    events = [
        (
            f"{INJECTION_NAMES[n % 5]}{n // 5 or ''}",
            INJECTION_NAMES[(n + k) % 5],
            700 * (n + k // 4) + k,
        )
        for n in range(60)
        for k in range(12)
    ]
    frame = make_frame(events)
    path = tmp_path / "![f](x) <b>.csv"
    frame.assign(
        **{
            INJECTION_NAMES[1]: frame["user"]
            .str[:2]
            .map({"<i": INJECTION_NAMES[0]})
            .fillna(INJECTION_NAMES[1])
        }
    ).to_csv(path, index=False)
    client.upload_files(path)
    for page in PAGES:
        client.open_page(page)
        if page == "User map":  # these users are alike, so cards need an explicit group count
            client.click_button("Vectors and groups").fill_input("Groups", 5).page.keyboard.press(
                "Escape"
            )
        assert client.page.get_by_test_id("stMain").locator("img, a[href*=':9/']").count() == 0
        if page in ("Overview", "Influence", "Journeys", "Forecast", "User map"):
            assert all(
                name in client.page.get_by_test_id("stMain").text_content()
                for name in INJECTION_NAMES
            ), page

    client.click_text("Keep users' ids")  # user ids equal action names in this log
    report, unexpected_events = open_report_offline(
        chromium, client.download_file("share-html"), tmp_path
    )
    assert (
        all(name in report.inner_text("table") for name in INJECTION_NAMES)
        and unexpected_events == []
        and report.locator("img").count() == 0
    )
    report.context.close()
    assert sorted(
        pd.read_excel(
            io.BytesIO(client.download_file("share-xlsx")), "Actions", dtype=str, engine="openpyxl"
        )["action"]
    ) == sorted(INJECTION_NAMES)
    assert sorted(client.open_page("Influence").get_tick_labels("heatmap", "y")) == sorted(
        INJECTION_NAMES
    )
    for name in INJECTION_NAMES:
        assert f"events of {name}, " in client.select_option("Action", name).text
    assert "'=1+1" in set(pd.read_csv(io.BytesIO(client.download_file("links-csv")))["source"])


def test_concurrent_clients_get_isolated_results(create_client, tmp_path):
    clients = [create_client() for _ in range(8)]
    paths = [tmp_path / f"{n}.csv" for n in range(8)]
    for n, path in enumerate(paths):
        simulate(
            *generate_random_weights(5, n),
            users=100,
            days=10,
            actions=[f"{n}{letter}" for letter in "abcde"],
        ).to_frame().to_csv(path, index=False)
    for client, path in zip(clients, paths, strict=True):
        client.page.locator("input[type=file]").set_input_files(path)
    for client, path in zip(clients, paths, strict=True):
        log = read_log(path)
        expected = as_text(build_fit_findings(LSHP().fit(log).fit_)[0].sentence)
        expect(client.page.get_by_test_id("stMain")).to_contain_text(expected)
        assert sorted(client.wait_until_idle().get_tick_labels("heatmap", "y")) == list(log.actions)
