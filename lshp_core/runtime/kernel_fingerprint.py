"""A hash of everything that numba compiles into a kernel.

numba freezes global constants and inlines other kernels, but its own cache watches only the source
file of the kernel. This hash follows every global that the bytecode names, and ignores comments,
docstrings and line numbers.
"""

import hashlib
import inspect
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np


def compute_fingerprint(kernel: Any) -> str:
    """Return the hex digest of a numba dispatcher's code, options and dependencies."""
    tokens = _iter_value_tokens(kernel, visited=set())
    return hashlib.sha256("\0".join(tokens).encode()).hexdigest()


def _iter_value_tokens(value: Any, visited: set[FunctionType]) -> Iterator[str]:
    match value:
        case tuple() | list():
            yield f"{type(value).__qualname__}[{len(value)}]"
            for element in value:
                yield from _iter_value_tokens(element, visited)
        case CodeType():
            yield from _iter_code_tokens(value, visited)
        case np.ndarray():
            yield f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
        case ModuleType():
            yield value.__name__
        case type():
            yield f"{value!r}{getattr(value, '_fields', '')}{getattr(value, '_field_defaults', '')}"
        case FunctionType():
            # A plain function is compiled from its `@overload`, which is in the same file.
            yield value.__qualname__
            yield hashlib.sha256(Path(inspect.getfile(value)).read_bytes()).hexdigest()
        case object(py_func=function, targetoptions=options):
            yield repr(sorted((name, _sort_if_set(option)) for name, option in options.items()))
            yield from _iter_function_tokens(function, visited)
        case _:
            yield repr(_sort_if_set(value))


def _iter_function_tokens(function: FunctionType, visited: set[FunctionType]) -> Iterator[str]:
    yield f"{function.__module__}.{function.__qualname__}"
    if function in visited:
        return
    visited.add(function)
    names = sorted(_collect_names(function.__code__))
    global_values = [function.__globals__[name] for name in names if name in function.__globals__]
    module_attributes = [
        vars(module)[name]
        for module in global_values
        if isinstance(module, ModuleType) and module is not np
        for name in names
        if name in vars(module)
    ]
    closure_values = [cell.cell_contents for cell in function.__closure__ or ()]
    yield from _iter_value_tokens(
        (
            function.__code__,
            function.__defaults__,
            global_values,
            module_attributes,
            closure_values,
        ),
        visited,
    )


def _iter_code_tokens(code: CodeType, visited: set[FunctionType]) -> Iterator[str]:
    has_docstring = code.co_flags & inspect.CO_HAS_DOCSTRING
    constants = code.co_consts[1:] if has_docstring else code.co_consts
    yield f"{code.co_code.hex()}{code.co_names}{code.co_varnames[: code.co_argcount]}"
    yield from _iter_value_tokens(constants, visited)


def _collect_names(code: CodeType) -> set[str]:
    """Return the global and attribute names that `code` and its nested functions use."""
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*map(_collect_names, nested))


def _sort_if_set(value: Any) -> Any:
    """Sort a set, since the iteration order of strings differs between processes."""
    return sorted(value) if isinstance(value, set | frozenset) else value
