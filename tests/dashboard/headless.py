"""A headless dashboard client on Streamlit's AppTest, with the interface of `browser.driver`."""

import base64
import html
import io
import json
import re
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import streamlit as st
from streamlit.runtime.state.common import TESTING_KEY
from streamlit.testing.v1 import AppTest

from lshp_app.server.middleware import COOKIE_NAME
from lshp_app.server.workspace_registry import get_registry

ROOT = Path(__file__).resolve().parents[2]


def _run_app():
    from lshp_app.app_layout import render_app

    render_app()


def _decode_array(value):
    """Decode a base64 typed array from Plotly's JSON. Return any other value unchanged."""
    if isinstance(value, dict) and "bdata" in value:
        array = np.frombuffer(base64.b64decode(value["bdata"]), value["dtype"])
        return array.reshape(json.loads(f"[{value.get('shape', -1)}]")).tolist()
    return value


class Tab:
    """One browser tab."""

    def __init__(self, client_id="one browser", query=None):
        self.app = AppTest.from_function(_run_app, default_timeout=300)
        self.client_id = client_id
        self.app.query_params.update(query or {})
        self._downloads = {}
        self._injected_states = {}
        self._page = None
        self.waits_for_jobs = True
        self.run()

    def reload_page(self):
        """Return a new session at the same URL, as after a reload or in a duplicated tab."""
        tab = Tab(self.client_id, self.app.query_params)
        return tab.open_page(self._page) if self._page else tab

    @property
    def workspace(self):
        return get_registry().find_workspace(
            self.client_id, "".join(self.app.query_params.get("analysis", ""))
        )

    def run(self, **widget_state):
        """Run the page. If `waits_for_jobs`, wait for its jobs and rerun it, as its timer does."""
        self._run_once(widget_state)
        while self.waits_for_jobs and self.app.get("progress"):
            for job in self.workspace.scheduler.jobs.values():
                job.finished.wait()
            self._run_once({})
        return self

    def _run_once(self, widget_state):
        """Run the script. `widget_state` is the id and value of a widget that AppTest lacks."""

        def record_download(label, data, *arguments, **options):
            key = options["key"]
            self._downloads["delivery" if key.startswith("delivery") else key] = data
            return download_button(label, data, *arguments, **options)

        states = self.app._tree.get_widget_states()
        download_button = st.download_button
        if widget_state:
            self._injected_states[widget_state["id"]] = widget_state
        for state in self._injected_states.values():
            states.widgets.add(**state)
        self._downloads = {}
        cookies = mock.PropertyMock(return_value={COOKIE_NAME: self.client_id})
        with (
            mock.patch.object(st, "download_button", record_download),
            mock.patch.object(type(st.context), "cookies", cookies),
        ):
            self.app._run(states)
        assert not self.app.exception, "\n".join(
            [self.app.exception[0].message, *self.app.exception[0].stack_trace]
        )

    def open_page(self, title):
        self._injected_states = {}
        self._page = title
        query = dict(self.app.query_params)
        self.app.switch_page(str(ROOT / "pages" / f"{title.lower().replace(' ', '_')}.py"))
        self.app.query_params = query
        return self.run()

    def find_element(self, label, *kinds):
        matches = [
            element for kind in kinds for element in self.app.get(kind) if label in element.label
        ]
        assert matches, f"No {' or '.join(kinds)} has the label {label!r}: {self.text}"
        return min(matches, key=lambda element: element.label != label)

    def upload_files(self, *paths, label="Your log"):
        files = [(path.name, path.read_bytes(), "text/csv") for path in paths]
        uploader = self.find_element(label, "file_uploader")
        uploader.set_value(files if uploader.proto.multiple_files else files[0])
        return self.run()

    def click_button(self, label):
        self.find_element(label, "button").click()
        return self.run()

    def click_text(self, text):
        """Click a toggle, an option, a tab or an expander by its text."""
        for toggle in (*self.app.toggle, *self.app.checkbox):
            if toggle.label.startswith(text):
                toggle.set_value(not toggle.value)
                return self.run()
        for group in (*self.app.segmented_control, *self.app.radio):
            if text in group.options:
                group.set_value(_register_option_label(group, text))
                return self.run()
        for block in self.app.get("tab_container"):
            if text in [tab.label for tab in block.children.values()]:
                return self.run(id=block.proto.tab_container.id, string_value=text)
        expander = self.find_element(text, "expander")
        return self.run(id=expander.proto.id, bool_value=True) if expander.proto.id else self

    def fill_input(self, label, value):
        field = self.find_element(
            label, "text_input", "number_input", "date_input", "select_slider"
        )
        field.set_value(str(value) if field.type == "text_input" else value)
        return self.run()

    def select_option(self, label, option):
        field = self.find_element(label, "selectbox", "multiselect")
        matching_options = [candidate for candidate in field.options if option in candidate]
        assert matching_options or field.proto.accept_new_options, (option, field.options)
        text = option if option in matching_options or not matching_options else matching_options[0]
        if not matching_options:  # Emulate typing a new option, which AppTest does not support.
            field.options += [text]
        value = _register_option_label(field, text)
        field.set_value([*field.value, value] if field.type == "multiselect" else value)
        return self.run()

    def get_value(self, label):
        """Return the value of the widget with `label`."""
        kinds = "selectbox multiselect text_input number_input date_input toggle select_slider"
        return self.find_element(label, *kinds.split()).value

    def select_points(self, key, points):
        """Click or lasso points of a chart."""
        selection = {"points": points, "point_indices": [], "box": [], "lasso": []}
        payload = json.dumps({"selection": selection})
        return self.run(id=self._find_chart(key).proto.id, string_value=payload)

    @property
    def text(self):
        lines = []
        for node in self.app._tree:
            if node.type == "html" and "<style" not in node.value and "<script" not in node.value:
                lines.append(html.unescape(re.sub("<[^>]*>", "", node.value)))
            elif node.type in ("title", "header", "subheader", "caption", "markdown"):
                lines.append(node.value)
            elif node.type in ("button", "expander", "page_link"):
                lines.append(node.proto.label)
        return "\n".join(lines)

    @property
    def totals(self):
        return {metric.label: int(metric.value.replace(",", "")) for metric in self.app.metric}

    def _find_chart(self, key):
        return next(chart for chart in self.app.get("plotly_chart") if chart.key.startswith(key))

    def get_traces(self, key):
        traces = json.loads(self._find_chart(key).proto.spec)["data"]
        defaults = {"name": "", "x": [], "y": [], "z": []}
        return [
            defaults | {name: _decode_array(value) for name, value in trace.items()}
            for trace in traces
        ]

    def get_tick_labels(self, key, axis):
        layout = json.loads(self._find_chart(key).proto.spec)["layout"]
        return [html.unescape(label) for label in layout[f"{axis}axis"]["ticktext"]]

    def download_file(self, key):
        if key.startswith("share-"):
            self.app.button(key).click()
            self.run()
        data = self._downloads["delivery" if key.startswith("share-") else key]
        data = data() if callable(data) else data
        return data.encode() if isinstance(data, str) else data

    def download_table(self, name):
        return pd.read_csv(io.BytesIO(self.download_file(f"{name}-csv")))

    def download_report_text(self):
        """Return the text of the HTML report, without tags or scripts."""
        body = self.download_file("share-html").decode().partition("<body>")[2]
        return html.unescape(re.sub("<script>.*?</script>|<[^>]*>", "", body, flags=re.DOTALL))

    def download_sheets(self):
        return pd.read_excel(io.BytesIO(self.download_file("share-xlsx")), None, engine="openpyxl")


def _register_option_label(widget, text):
    """Make AppTest send `text` as the widget's formatted option, as a browser does."""
    formats = widget.root.session_state[TESTING_KEY]
    format_func = formats[widget.id]
    formats[widget.id] = lambda option: text if option is text else format_func(option)
    return text
