"""Building the views that an export contains."""

from collections.abc import Callable

from lshp_core.analysis.analysis import Analysis
from lshp_core.views.registry import Placement, ViewSpec, list_views
from lshp_core.views.view import View


def build_placed_views(
    analysis: Analysis, get_placement: Callable[[ViewSpec], Placement | None]
) -> list[tuple[Placement, View]]:
    """Return the views that `get_placement` includes, in order. Failures are in `View.lacks`."""
    placed_specs = [
        (placement, spec) for spec in list_views() if (placement := get_placement(spec))
    ]
    views = []
    for placement, spec in sorted(placed_specs, key=lambda pair: pair[0].order):
        if placement.is_included(analysis):
            view = View(title=placement.title)
            with view.suppress_part_errors():
                view = spec.build(analysis)
            view.title = placement.title
            views.append((placement, view))
    return views
