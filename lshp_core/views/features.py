"""The product's features. Each is a package of `lshp_core.views` that defines `FEATURE`."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class FeatureSpec:
    """How an interface presents one feature.

    Attributes:
        id: The name of its package, and of its file in `pages`.
        title: Its name in a menu.
        question: What it answers, in one sentence.
        icon: The name of a Material icon.
        section: The menu's heading above it.
        order: Its position in the menu.
        sample_subject: The start of the sentence that says what is computed from a user sample.
        dependent_options: Maps the path of a recipe option to the options that are valid only for
            its current value, and are reset when it changes. User-built lists are never reset.
    """

    id: str
    title: str
    question: str
    icon: str
    section: str
    order: int
    sample_subject: str = "Everything on this page comes"
    dependent_options: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


@cache
def list_features() -> list[FeatureSpec]:
    """Return the features in menu order."""
    modules = pkgutil.iter_modules([Path(__file__).parent], f"{__package__}.")
    packages = [import_module(module.name) for module in modules if module.ispkg]
    features = [package.FEATURE for package in packages if hasattr(package, "FEATURE")]
    return sorted(features, key=lambda feature: feature.order)


def list_dependent_options(path: str) -> list[str]:
    """Return the paths of the options that are reset when the option at `path` changes."""
    return [
        dependent
        for feature in list_features()
        for dependent in feature.dependent_options.get(path, ())
    ]
