"""All uses of numba's private API, because of which requirements.txt bounds its version."""

import contextlib
import hashlib
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event, serialize, sigutils
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.extending import intrinsic, overload

from lshp_core.runtime.errors import InputError
from lshp_core.runtime.files import write_atomically
from lshp_core.runtime.kernel_fingerprint import compute_fingerprint

# Disables reference counting, for a kernel that allocates nothing.
WITHOUT_RUNTIME = {"_nrt": False}


class _KernelCache(NullCache):
    """One kernel's machine code, in one file for each fingerprint, signature and processor.

    numba's own cache lists a kernel's signatures in an index file, which concurrent processes
    overwrite. These files are independent, and each is written atomically.
    """

    def __init__(self, kernel: Any, directory: Path) -> None:
        self._kernel = kernel
        self._directory = directory

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the compiled code, or None. This skips the imports that only compiling needs."""
        rtsys.initialize(context)
        try:
            payload = pickle.loads(self._get_path(signature, context.codegen()).read_bytes())
        except OSError, EOFError, pickle.UnpicklingError:
            return None
        return CompileResult._rebuild(context, *payload)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Store the compiled code. On a full or read-only disk, the next process compiles again."""
        if compiled.library.has_dynamic_globals:  # its code holds addresses of this process
            return
        with contextlib.suppress(OSError, InputError):
            self._directory.mkdir(parents=True, exist_ok=True)
            path = self._get_path(signature, compiled.codegen)
            write_atomically(path, serialize.dumps(compiled._reduce()))

    def _get_path(self, signature: Any, codegen: Any) -> Path:
        argument_types, _ = sigutils.normalize_signature(signature)
        key = (
            compute_fingerprint(self._kernel),
            [_describe_type(argument_type) for argument_type in argument_types],
            codegen.magic_tuple(),
            numba.config.BOUNDSCHECK,
        )
        digest = hashlib.sha256(repr(key).encode()).hexdigest()
        return self._directory / f"{self._kernel.__name__}-{digest[:24]}.nbc"


def _describe_type(numba_type: Any) -> object:
    """The name of a named tuple's type omits its module and its field names, so add them."""
    if not isinstance(numba_type, numba.types.BaseTuple):
        return numba_type.name
    return (
        repr(getattr(numba_type, "instance_class", tuple)),
        getattr(numba_type, "fields", ()),
        [_describe_type(element_type) for element_type in numba_type],
    )


def enable_cache(kernel: Any, directory: Path) -> None:
    """Cache a dispatcher's machine code under `directory`, separately for each toolchain."""
    toolchain = f"{sys.implementation.cache_tag}{getattr(sys, 'abiflags', '')}"
    toolchain += f"-numba-{numba.__version__}-numpy-{np.__version__}"
    kernel._cache = _KernelCache(kernel, directory / toolchain)


def load_uint64(data: Any, index: Any) -> Any:
    """Return `data[index : index + 8]` as a little-endian uint64. For use in kernels."""
    return data[index : index + 8].view("<u8")[0]


@overload(load_uint64, inline="always")  # type: ignore[untyped-decorator]
def _compile_load_uint64(data: Any, index: Any) -> Callable[..., Any]:
    def call_intrinsic(data: Any, index: Any) -> Any:
        return _emit_load_uint64(data, index)

    return call_intrinsic


@intrinsic  # type: ignore[untyped-decorator]
def _emit_load_uint64(_: Any, data: Any, index: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _get_element_address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return numba.uint64(data, numba.int64), generate_code


def _get_element_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit the address of `array[index]`, where `arguments` is (array, index)."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(data, [arguments[1]])


def prefetch(array: Any, index: Any) -> None:
    """Prefetch `array[index]` into the CPU cache, in a kernel. Any `index` is safe."""


@overload(prefetch, inline="always")  # type: ignore[untyped-decorator]
def _compile_prefetch(array: Any, index: Any) -> Callable[..., None]:
    def call_intrinsic(array: Any, index: Any) -> None:
        _emit_prefetch(array, index)

    return call_intrinsic


@intrinsic  # type: ignore[untyped-decorator]
def _emit_prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(
            _get_element_address(context, builder, signature, arguments), cgutils.voidptr_t
        )
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic(
            "llvm.prefetch", [cgutils.voidptr_t], function_type
        )
        builder.call(
            function, [address, *map(cgutils.int32_t, (0, 3, 1))]
        )  # read, high locality, data

    return numba.void(array, numba.int64), generate_code


class _CompileListener(event.Listener):
    depth = 0

    def on_start(self, _: object) -> None:
        self.depth += 1

    def on_end(self, _: object) -> None:
        self.depth -= 1


_compile_listener = _CompileListener()
event.register("numba:compile", _compile_listener)


def is_compiling() -> bool:
    """Return whether numba is compiling a kernel after a cache miss."""
    return _compile_listener.depth > 0
