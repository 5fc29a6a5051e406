"""The summary of the data and the settings, for exports."""

from collections.abc import Callable

from lshp_core.analysis import shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.reading.description import describe
from lshp_core.text.rich_text import Name, Sentence, format_count
from lshp_core.views.data.data_views import get_provenance
from lshp_core.views.registry import register_view
from lshp_core.views.view import View

# These options name users, or actions that are absent from the log and so escape the id check.
_IDENTIFYING_OPTIONS = ("exclude_users", "exclude_actions", "merge_actions", "where")


@register_view("data.facts", is_pinnable=False)
def build_metadata_view(analysis: Analysis, with_names: bool = True) -> View:
    """Return one sentence per heading. `with_names` includes file names, filters and queries."""
    log = analysis.log
    fit = analysis.get_result(shared_tasks.build_fit_task)
    segment = analysis.recipe.applied_segment
    origin = get_provenance(log)
    description = describe(log)
    notes = [note for note in description["notes"] if with_names or note not in origin.naming_notes]
    entries = {
        name.replace("_", " ").capitalize(): f"{description[name]:,}"
        for name in ("rows_read", "events", "users", "actions", "sessions")
    } | {
        "Set aside": _format_pairs(description["dropped"], "{:,}".format) or "nothing",
        "Period": (
            f"{description['first'][:16]} to {description['last'][:16]} "
            f"{description['timezone'] or ''}"
        ).replace("T", " ", 2),
        "Columns": _format_pairs(description["columns"], str),
        "A session ends after": description["session_gap"],
        "Notes": " ".join(notes) or "none",
        "Model": f"LSHP with β_m = {fit.hyper.beta_m:g}, β_s = {fit.hyper.beta_s:g} and η = "
        f"{fit.hyper.eta:g}. {fit.tuning_note}",
        "Fit": (
            f"{fit.events_per_action.sum():,} events; {fit.settings.likelihood} likelihood, "
            f"{fit.settings.solver} solver, seed {fit.settings.seed}; objective "
            f"{fit.objective:,.1f}, within {fit.gap:.2g} of the optimum; "
            f"{'converged' if fit.converged else 'did not converge'}"
        ),
    }
    view = View(title="The data and the settings", text={"Log": [Name(analysis.title)]})
    if segment:
        n_users = format_count(
            len(analysis.get_result(shared_tasks.build_full_events_task).users), "user"
        )
        view.text["Segment"] = [
            Name(segment.name),
            f": {len(log.users):,} of {n_users} (",
            *segment.sentence,
            ")",
        ]
    if analysis.recipe.group_by is not None:
        view.text["Actions grouped by"] = [analysis.recipe.group_by]
    view.text |= {heading: [text] for heading, text in entries.items()}
    view.text["Reading options"] = _describe_read_options(origin.settings.changed(), with_names)
    return view


def _format_pairs(values: dict[str, object], format_value: Callable[..., str]) -> str:
    return ", ".join(f"{name}: {format_value(value)}" for name, value in values.items())


def _describe_read_options(changed: dict[str, object], with_names: bool) -> Sentence:
    sentence: Sentence = []
    for name, value in changed.items():
        if not with_names and name in (*_IDENTIFYING_OPTIONS, "query"):
            value = (
                f"{len(value)} (not named here)" if isinstance(value, tuple) else "not shown here"
            )
        value_text = Name(str(value)) if name in ("sheet", "table") else str(value)
        sentence += [", " if sentence else "", f"{name}: ", value_text]
    return sentence or ["the defaults"]
