"""Widgets bound to the recipe, and select boxes for long lists of names."""

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any

import pandas as pd
import streamlit as st

from lshp_app import session
from lshp_core.analysis.analysis import Analysis

# A list longer than MAX_OPTIONS would slow the browser, so it is truncated. Omitted names can
# still be typed.
MAX_OPTIONS = 6000
_TRUNCATED_OPTION_COUNT = 1000


def render_bound_widget(
    widget: Callable[..., Any],
    label: str,
    key: str,
    value: Any,
    on_change: Callable[[Any], None],
    /,
    **options: Any,
) -> Any:
    """Render `widget` with `value`, and call `on_change` with the new value when it changes."""
    st.session_state[key] = (
        list(value) if isinstance(value, tuple) and widget is st.multiselect else value
    )
    return widget(
        label,
        key=key,
        on_change=lambda: session.try_change(lambda: on_change(st.session_state[key])),
        **options,
    )


def render_recipe_input(
    analysis: Analysis,
    path: str,
    widget: Callable[..., Any],
    label: str,
    resolved_value: Any = None,
    /,
    **options: Any,
) -> None:
    """Render the input for the recipe option at `path`.

    `resolved_value`, unless None, is displayed instead of the recipe's value, which may be unset.
    `options=` may be a mapping from values to labels.
    """
    if isinstance(titles := options.get("options"), Mapping):
        options |= {"options": list(titles), "format_func": titles.__getitem__}
    value = attrgetter(path)(analysis.recipe) if resolved_value is None else resolved_value
    render_bound_widget(
        widget,
        label,
        path.replace(".", "-"),
        value,
        lambda new_value: session.edit_analysis({path: new_value}),
        **options,
    )


def render_recipe_tabs(key: str, titles: Mapping[Any, str], selected: Any, path: str) -> Any:
    """Render tabs bound to the recipe option at `path`, and return the selected tab's container."""
    values = {title: value for value, title in titles.items()}
    containers = render_bound_widget(
        lambda _, **options: st.tabs(list(values), **options),
        "",
        key,
        titles[selected],
        lambda title: session.edit_analysis({path: values[title]}),
    )
    return containers[list(titles).index(selected)]


def build_name_options(
    names: Sequence[str] | pd.Index, selected: Sequence[str | None] = ()
) -> dict[str, Any]:
    """Return selectbox or multiselect arguments for `names`, given in order of relevance."""
    is_truncated = len(names) > MAX_OPTIONS
    options = list(
        dict.fromkeys(
            [*(names[:_TRUNCATED_OPTION_COUNT] if is_truncated else names), *filter(None, selected)]
        )
    )
    return {"options": options, "accept_new_options": is_truncated}


def render_name_select(
    analysis: Analysis,
    path: str,
    label: str,
    value: str | None,
    names: Sequence[str] | pd.Index,
    **options: Any,
) -> None:
    render_recipe_input(
        analysis, path, st.selectbox, label, value, **build_name_options(names, [value]) | options
    )


def render_edit_button(label: str, changes: dict[str, Any], **options: Any) -> None:
    st.button(label, on_click=session.edit_analysis, args=(changes,), **options)
