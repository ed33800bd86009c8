"""The decorators that compile kernels, and the integer casts that kernels use."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from numba.core import event

from nbdask.kernels.cache import KernelCache, get_cache_marker_path

#: Casts an array index to unsigned, so that numba omits its wraparound of negative indices.
as_index: Any = np.uint64
u64: Any = np.uint64
#: Also wraps a constant argument: numba would compile the callee again for a literal type.
i64: Any = np.int64


class _CompilationListener(event.Listener):
    """Logs why the first run is slow, once for each kernel cache."""

    has_seen_kernel = False

    def on_start(self, compile_event: Any) -> None:
        # numba reports every function that the process compiles, and some have no module.
        module_name = compile_event.data["dispatcher"].py_func.__module__ or ""
        if self.has_seen_kernel or not module_name.startswith(__package__):
            return
        self.has_seen_kernel = True
        marker_path = get_cache_marker_path("announced")
        if not (marker_path and marker_path.exists()):
            logging.getLogger("nbdask").warning(
                "Compiling kernels for this processor. The first use of a command takes some "
                "seconds more for that, unless `nbdask demo` has compiled them all."
            )
        if marker_path:
            with suppress(OSError):
                marker_path.touch()

    def on_end(self, compile_event: Any) -> None:
        pass


event.register("numba:compile", _CompilationListener())


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on first use, and cache it on disk if a cache directory is writable."""
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):
        dispatcher._cache = KernelCache(function)
    return dispatcher


def inline_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Inline `function` into the kernels that call it. It cannot be called from Python."""
    return numba.njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True)(function)
