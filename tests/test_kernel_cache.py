"""A kernel is recompiled if and only if one of its dependencies has changed."""

import sys
from types import ModuleType
from typing import NamedTuple

import pytest

from lshp_core.runtime import jit
from lshp_core.runtime.kernel_fingerprint import compute_fingerprint

SOURCE = '''
import numpy as np
from lshp_core.runtime.jit import kernel

SCALE = 2
UNUSED = 1
WEIGHTS = np.array([10, 20])

@kernel
def scale_value(value, offset=0):
    return SCALE * value + offset

@kernel
def compute_total(value):
    """Return a total."""
    return scale_value(value) + WEIGHTS[0] + constants.BONUS  # a comment

@kernel
def get_first(pair):
    return pair.first
'''


@pytest.fixture
def load_module(tmp_path, monkeypatch):
    """Return a function that executes source code as a new module, with one cache for all."""
    monkeypatch.setattr(jit, "CACHE_DIRECTORY", tmp_path)

    def load_source(source, bonus=100):
        module = ModuleType("example_kernels")
        module.constants = ModuleType("example_constants")
        module.constants.BONUS = bonus
        monkeypatch.setitem(sys.modules, module.__name__, module)
        exec(source, vars(module))
        return module

    return load_source


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# a comment", "# another comment"),
        ("Return a total.", "Return\nthe total."),
        ("UNUSED = 1", "\n\nUNUSED = 2"),
    ],
)
def test_cache_hits_after_unrelated_edit(load_module, old, new):
    assert load_module(SOURCE).compute_total(1) == 112
    edited = load_module(SOURCE.replace(old, new)).compute_total
    assert edited(1) == 112
    assert not edited.stats.cache_misses


@pytest.mark.parametrize(
    ("old", "new", "bonus", "expected"),
    [
        ("SCALE = 2", "SCALE = 3", 100, 113),
        ("[10, 20]", "[30, 20]", 100, 132),
        ("SCALE * value", "SCALE + value", 100, 113),
        ("offset=0", "offset=5", 100, 117),
        ("WEIGHTS[0]", "WEIGHTS[1]", 100, 122),
        ("", "", 200, 212),
    ],
)
def test_kernel_recompiles_after_dependency_change(load_module, old, new, bonus, expected):
    assert load_module(SOURCE).compute_total(1) == 112
    assert load_module(SOURCE.replace(old, new), bonus).compute_total(1) == expected


def test_compiler_options_are_part_of_the_fingerprint(load_module):
    inlined = SOURCE.replace("import kernel", "import inner_kernel as kernel")
    assert compute_fingerprint(load_module(SOURCE).scale_value) != compute_fingerprint(
        load_module(inlined).scale_value
    )


def test_kernel_recompiles_after_argument_fields_are_reordered(load_module):
    for names in (["first", "second"], ["second", "first"]):
        pair_type = NamedTuple("Pair", [(name, int) for name in names])
        assert load_module(SOURCE).get_first(pair_type(first=1, second=2)) == 1


def test_truncated_cache_file_is_replaced(load_module, tmp_path):
    load_module(SOURCE).compute_total(1)
    for path in tmp_path.rglob("*.nbc"):
        path.write_bytes(path.read_bytes()[:100])
    assert load_module(SOURCE).compute_total(1) == 112
    reloaded = load_module(SOURCE).compute_total
    assert reloaded(1) == 112
    assert not reloaded.stats.cache_misses
