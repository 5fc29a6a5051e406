"""Side effects of importing the package, and restrictions on its source code."""

import re
import subprocess
import sys
from graphlib import TopologicalSorter

import grimp
import pytest
from commands import ROOT


def read_sources(*directories):
    return {
        path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
        for directory in directories
        for path in (ROOT / directory).rglob("*.py")
    }


@pytest.mark.slow
def test_import_adds_no_warning_filters():
    script = """
import importlib, pkgutil, sys, warnings, lshp_core

def guard_caller(function):
    def wrapper(*arguments, **options):
        assert not sys._getframe(1).f_globals["__name__"].startswith("lshp"), arguments
        function(*arguments, **options)
    return wrapper

warnings.filterwarnings = guard_caller(warnings.filterwarnings)
warnings.simplefilter = guard_caller(warnings.simplefilter)
for module in pkgutil.walk_packages(lshp_core.__path__, "lshp_core."):
    importlib.import_module(module.name)
"""
    completed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT
    )
    assert completed.returncode == 0, completed.stderr


@pytest.mark.parametrize(
    ("private_api_pattern", "wrapper_module"),
    [
        (r"numba\.core|_nrt|\._cache\b", "lshp_core/runtime/numba_internals.py"),
        (
            r"from streamlit\b|import streamlit\.|\bst\.(runtime|web|net_util)",
            "lshp_app/streamlit_internals.py",
        ),
    ],
)
def test_private_library_api_is_confined_to_one_module(private_api_pattern, wrapper_module):
    source_by_path = read_sources("lshp_core", "lshp_app", "pages")
    assert [
        name for name, text in source_by_path.items() if re.search(private_api_pattern, text)
    ] == [wrapper_module]


def test_core_mentions_no_cli_flag_or_page():
    pattern = (
        r"(?<![\w-])--[a-z{]|"
        r"\b(Overview|Data|Fit|Influence|Groups|Journeys|Forecast|Compare|Share) page"
    )
    assert [
        name for name, text in read_sources("lshp_core").items() if re.search(pattern, text)
    ] == []


def test_no_modules_import_each_other_in_a_cycle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph("lshp_core", "lshp_app", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(graph.modules)


def test_scipy_linalg_is_imported_before_any_kernel_thread_can_deadlock_on_it():
    script = "import sys, lshp_core.runtime.jit; print('scipy.linalg.cython_blas' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True, cwd=ROOT) == "True\n"
