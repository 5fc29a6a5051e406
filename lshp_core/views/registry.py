"""The registry of views, which pins, exports, the Overview and the navigation all read."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, wraps
from importlib import import_module
from typing import Any, NamedTuple, cast

from lshp_core.analysis.analysis import Analysis
from lshp_core.views.features import list_features
from lshp_core.views.view import Finding, View

type ViewBuilder = Callable[[Analysis], View]
type OptionResolver = Callable[[Analysis], Any]


class Placement(NamedTuple):
    """A view's position and title in one export."""

    order: int
    title: str
    is_included: Callable[[Analysis], object] = lambda _: True
    sheet_prefix: str = ""  # in the workbook, before the name of each of its tables


class FindingSource(NamedTuple):
    """How a view contributes to the Overview."""

    order: int  # among findings of equal impact
    build: Callable[[Analysis], list[Finding]]
    is_slow: bool = False  # whether the Overview is rendered without waiting for it


@dataclass(frozen=True, kw_only=True)
class ViewSpec:
    """The declaration of one view.

    Attributes:
        id: Saved pins store it, so it never changes.
        build: Computes the view.
        options: The recipe's fields that a pin stores, besides the segment and the grouping.
        is_pinnable: Whether its charts can be pinned. Such a view names no user.
        needs_fit: Whether it can be shown only once the model is fitted.
        code_columns: Its tables' columns that hold LSHP's own codes, dates or formatted figures.
            The text of every other column is redacted in a report.
        report: Its placement among the main sections of the report and the slides.
        appendix: Its placement in the report's appendix on the method.
        workbook: Its placement in the workbook.
        findings: What it contributes to the Overview.
    """

    id: str
    build: ViewBuilder
    options: tuple[str, ...] = ()
    is_pinnable: bool = True
    needs_fit: bool = True
    code_columns: tuple[str, ...] = ()
    report: Placement | None = None
    appendix: Placement | None = None
    workbook: Placement | None = None
    findings: FindingSource | None = None

    @property
    def feature_id(self) -> str:
        return self.build.__module__.removeprefix(f"{__package__}.").partition(".")[0]


_views: dict[str, ViewSpec] = {}
_option_resolvers: dict[str, OptionResolver] = {}


def register_view[Builder: Callable[..., View]](
    view_id: str, **fields: Any
) -> Callable[[Builder], Builder]:
    """Register the decorated function as a view. `fields` are those of `ViewSpec`."""

    def decorator(build: Builder) -> Builder:
        @wraps(build)
        def wrapper(*arguments: Any, **keywords: Any) -> View:
            view = build(*arguments, **keywords)
            view.code_columns = spec.code_columns
            if spec.is_pinnable:
                view.source = view_id
            return view

        if view_id in _views:
            raise ValueError(f"A view with the id {view_id!r} is registered already.")
        spec = _views[view_id] = ViewSpec(id=view_id, build=wrapper, **fields)
        return cast(Builder, wrapper)

    return decorator


def register_resolver[Resolver: OptionResolver](option: str) -> Callable[[Resolver], Resolver]:
    """Register a function that returns the recipe's field `option` with its defaults filled in.

    It may return a dict, of only the parts of the field that it resolves.
    """

    def decorator(resolver: Resolver) -> Resolver:
        _option_resolvers[option] = resolver
        return resolver

    return decorator


def list_views() -> list[ViewSpec]:
    _import_features()
    return list(_views.values())


def find_view(view_id: str) -> ViewSpec | None:
    _import_features()
    return _views.get(view_id)


def find_resolver(option: str) -> OptionResolver | None:
    _import_features()
    return _option_resolvers.get(option)


def needs_fit(feature_id: str) -> bool:
    """Return whether a feature needs the fit. One without views exports the others, so it does."""
    specs = [spec for spec in list_views() if spec.feature_id == feature_id]
    return not specs or any(spec.needs_fit for spec in specs)


@cache
def _import_features() -> None:
    """Import every feature's modules, which registers their views.

    This is deferred so that a command imports only the modules that it uses.
    """
    for feature in list_features():
        package = import_module(f"{__package__}.{feature.id}")
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            import_module(module.name)
