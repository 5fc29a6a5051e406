import numpy as np
import pandas as pd
import pytest
from factories import make_frame
from playwright.sync_api import expect

from lshp_core import LSHP, read_log
from lshp_core.hawkes.link_tests import VERDICTS

pytestmark = pytest.mark.slow


def get_rendered_links(client, verdicts=VERDICTS):
    names = client.get_tick_labels("heatmap", "y")
    assert names == client.get_tick_labels("heatmap", "x")
    layers = {trace["name"]: trace["z"] for trace in client.get_traces("heatmap") if trace["z"]}
    matrices = [
        np.nan_to_num(np.array(layers[verdict], float)) for verdict in verdicts if verdict in layers
    ]
    cells = sum(matrices, np.zeros((len(names), len(names))))
    return pd.DataFrame(cells, names, names).sort_index().sort_index(axis=1)


def get_fitted_links(model, verdicts=VERDICTS):
    table = (
        model.links()
        .query("verdict in @verdicts")
        .pivot(index="source", columns="target", values="per_occurrence")
    )
    return table.reindex(index=model.actions_, columns=model.actions_).fillna(0)


def test_charts_match_python_api_after_upload_and_beta_change(client, simulated_csv):
    log = read_log(simulated_csv)
    tuned_model = LSHP().fit(log)
    client.upload_files(simulated_csv)
    np.testing.assert_allclose(get_rendered_links(client), get_fitted_links(tuned_model))

    client.open_page("Fit").fill_input("β_m, as in the paper", 12)
    assert "1.7 min" in client.text
    model = LSHP(12, tuned_model.beta_s_, tuned_model.eta_).fit(log)
    client.open_page("Influence")
    for verdict in VERDICTS:
        np.testing.assert_allclose(
            get_rendered_links(client, [verdict]), get_fitted_links(model, [verdict])
        )
    assert not np.allclose(get_fitted_links(model), get_fitted_links(tuned_model), atol=0.01)
    expect(client.page.get_by_test_id("stSidebar")).to_contain_text("1.7 min")

    client.select_option("Action", "action 3")
    incoming = model.links(by="evidence").query("target == 'action 3'")
    assert client.get_tick_labels("sources", "y") == incoming["source"].tolist()
    assert client.get_traces("sources")[0]["x"] == pytest.approx(incoming["next_rate"].tolist())

    client.open_page("Journeys").select_option("User", "u007")
    causes = model.explain(log, "u007").query("event < 25")
    bars = {trace["name"]: trace for trace in client.get_traces("journey")}
    heights = sum(
        np.bincount(np.array(bar["x"], int), bar["y"], causes["event"].nunique())
        for name, bar in bars.items()
        if not name.startswith("Hatched")
    )
    np.testing.assert_allclose(heights, 1)
    assert bars["Not explained (base)"]["y"] == pytest.approx(
        causes.query("cause == 'base'")["share"].tolist()
    )
    client.find_chart("journey").locator(".bars .point path").first.click(force=True)
    assert "has no explanation" in client.wait_until_idle().text


def test_sidebar_slider_refits_and_auto_button_restores_fit(client, simulated_csv):
    before = get_rendered_links(client.upload_files(simulated_csv).open_page("Influence"))
    client.page.get_by_role("slider", name="effect lasts").press("ArrowRight")
    assert not get_rendered_links(client.wait_until_idle()).equals(before)
    assert get_rendered_links(client.click_button("Choose automatically")).equals(before)


def test_cancelling_slow_fit_retains_previous_fit(client, tmp_path):
    # Long sessions in which every action precedes every other take ADMM minutes.
    actions = np.random.default_rng(0).integers(100, size=(60, 1000))
    events = [(user, action, step) for (user, step), action in np.ndenumerate(actions)]
    make_frame(events).to_csv(tmp_path / "dense.csv", index=False)
    client.page.locator("input[type=file]").set_input_files(tmp_path / "dense.csv")
    client.page.get_by_text("holds 60,000 events").wait_for()
    client.open_page("Fit").click_text("Advanced").fill_input("β_m, as in the paper", 0.0001)
    client.page.get_by_text("ADMM, as in the paper").click()
    client.click_button("Cancel")
    expect(client.page.get_by_role("radio", name="Coordinate descent")).to_be_checked()
    assert "Converged" in client.text
