"""The report as one self-contained, printable HTML file with interactive charts."""

import json
from importlib import resources
from typing import Any

import jinja2
import plotly.graph_objects as go
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from lshp_core.analysis.analysis import Analysis
from lshp_core.export.report_model import build_report_model, format_table
from lshp_core.text.rich_text import as_html, format_percent


def render_report(analysis: Analysis) -> str:
    template = (resources.files(__package__) / "report.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {
        "sentence": lambda sentence: Markup(as_html(sentence)),
        "figure": _serialize_figure,
        "percent": format_percent,
        "format_table": format_table,
    }
    return environment.from_string(template).render(
        vars(build_report_model(analysis)), plotly=Markup(get_plotlyjs())
    )


def _serialize_figure(figure: go.Figure) -> Any:
    return json.loads(
        figure.update_layout(
            template="none", font={"family": "Helvetica, Arial, sans-serif", "color": "#1B2033"}
        ).to_json()
    )
