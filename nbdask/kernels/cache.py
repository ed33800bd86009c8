"""numba's on-disk cache of compiled code, adapted to kernels that share helpers across modules."""

import pickle
from pathlib import Path
from typing import Any

import xxhash
from numba.core import config
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.codegen import get_host_cpu_features, ll
from numba.core.runtime import rtsys


def _compute_cache_tag() -> str:
    """Hash the sources of all kernels, and the processor that numba compiles for.

    numba detects changes to a kernel's own file only, not to its helpers' files. It also names the
    processor in its index but not in its data files, so hosts that share a cache and save at the
    same time could overwrite each other's machine code.
    """
    cpu_name = ll.get_host_cpu_name() if config.CPU_NAME is None else config.CPU_NAME
    cpu_features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    digest = xxhash.xxh64(f"{ll.get_process_triple()} {cpu_name} {cpu_features}".encode())
    for path in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


_CACHE_TAG = _compute_cache_tag()


class _KernelCacheImpl(CompileResultCacheImpl):
    """Names and serialises the cache files of one kernel."""

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"{super().get_filename_base(fullname, abiflags)}.{_CACHE_TAG}"

    def reduce(self, compile_result: Any) -> Any:
        """Serialise `compile_result` without the empty environments of numba's own helpers.

        Kernels do not use them. Loading one imports its module, and those imports take a tenth of
        a small job's time.
        """
        *other_fields, environments = super().reduce(compile_result)
        nonempty = tuple(environment for environment in environments if environment.consts)
        return *other_fields, nonempty


class KernelCache(FunctionCache):
    """The cache of one kernel. The constructor raises RuntimeError if no directory is writable."""

    _impl_class = _KernelCacheImpl

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load the machine code for `signature`, or return None on a cache miss.

        Only numba's runtime is initialised. The base class also loads everything that numba can
        compile, including SciPy's linear algebra and other packages' plug-ins, which takes a fifth
        of a small job's time.
        """
        rtsys.initialize(context)
        try:
            overload = self._load_overload(signature, context)
        except EOFError, pickle.UnpicklingError:
            # A system crash can leave a truncated file.
            self.flush()
            return None
        # Two processes that save different signatures concurrently can choose the same file name.
        return overload if overload and overload.signature.args == tuple(signature) else None


def get_cache_marker_path(name: str) -> Path | None:
    """Return the path of a marker file for this version of the kernels on this processor.

    Returns None if no cache directory is writable.
    """
    try:
        return Path(KernelCache(get_cache_marker_path).cache_path, f"{name}.{_CACHE_TAG}")
    except RuntimeError:
        return None
