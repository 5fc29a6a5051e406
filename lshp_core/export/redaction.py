"""Redacting a `View`. All of its text is redacted, except in its `code_columns`."""

from typing import Any

import pandas as pd

from lshp_core.export.text_redaction import TextRedactor
from lshp_core.runtime.errors import InputError
from lshp_core.text.rich_text import Bold, Name, Sentence
from lshp_core.views.view import Chart, View

_MIN_NUMERIC_ID = 10**6


def redact_view(view: View, redactor: TextRedactor) -> View:
    """Return the parts of `view` that a report shows, with identifying values replaced."""
    return View(
        title=redactor.redact_prose(view.title),
        text={name: _redact_sentence(sentence, redactor) for name, sentence in view.text.items()},
        charts={
            name: _redact_chart(chart, redactor, view.code_columns)
            for name, chart in view.charts.items()
        },
        tables={
            name: redact_table(view.tables[name], redactor, view.code_columns).rename(
                columns=redactor.redact_name
            )
            for name in view.shown_tables
        },
        shown_tables=view.shown_tables,
        lacks=[InputError(redactor.redact_prose(error.message)) for error in view.lacks],
    )


def redact_table(
    table: pd.DataFrame, redactor: TextRedactor, code_columns: tuple[str, ...]
) -> pd.DataFrame:
    redacted = table.copy()
    for index, (name, column) in enumerate(table.items()):
        if name not in code_columns and _has_text(column):
            replacements = {
                text: redactor.redact_name(text)
                for text in column.unique()
                if isinstance(text, str)
            }
            redacted.isetitem(index, column.map(lambda cell, new=replacements: new.get(cell, cell)))
    return redacted.rename(index=redactor.redact_name) if _has_text(table.index) else redacted


def _redact_sentence(sentence: Sentence, redactor: TextRedactor) -> Sentence:
    redacted: Sentence = []
    for part in sentence:
        match part:
            case Bold(text):
                redacted.append(Bold(redactor.redact_prose(text)))
            case Name(text):
                redacted.append(Name(redactor.redact_name(text)))
            case _:
                redacted.append(redactor.redact_prose(part))
    return redacted


def _redact_chart(chart: Chart, redactor: TextRedactor, code_columns: tuple[str, ...]) -> Chart:
    arguments = tuple(
        _redact_argument(argument, redactor, code_columns) for argument in chart.arguments
    )
    return Chart(chart.plot, arguments, redact_table(chart.data, redactor, code_columns))


def _redact_argument(value: Any, redactor: TextRedactor, code_columns: tuple[str, ...]) -> Any:
    match value:
        case pd.DataFrame():
            return redact_table(value, redactor, code_columns)
        case pd.Series():
            return _redact_series(value, redactor)
        case list() | tuple():
            return type(value)(redactor.redact_name(name) for name in value)
        case str():
            return redactor.redact_prose(value)
        case _:
            return value


def _redact_series(series: pd.Series, redactor: TextRedactor) -> pd.Series:
    if series.dtype.kind == "f" and series.abs().median() >= _MIN_NUMERIC_ID:
        # A label of long numbers may be a phone or an account number.
        series = series.map("{:.0f}".format, "ignore")
    name = series.name and redactor.redact_name(str(series.name))
    return redact_table(series.to_frame("value"), redactor, ())["value"].rename(name)


def _has_text(values: pd.Series | pd.Index) -> bool:
    return values.dtype.kind not in "biufMm"
