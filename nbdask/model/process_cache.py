"""A per-process cache for values, such as models, that all tasks of a job share."""

import ctypes
import threading
from collections.abc import Callable, Hashable
from typing import Any

import pyarrow as pa

#: Enough for two jobs that share a worker. It also bounds the leak from a killed client.
_MAX_ENTRIES = 2

_lock = threading.Lock()
_cache: dict[Hashable, Any] = {}


def load_once[Loaded](key: Hashable, load: Callable[[], Loaded]) -> Loaded:
    """Return the cached value of `key`, or evict the least recently used one and call `load`."""
    with _lock:
        value = _cache.pop(key, None)
        if value is None:
            for stale_key in list(_cache)[: 1 - _MAX_ENTRIES]:
                _cache.pop(stale_key, None)
            value = load()
        _cache[key] = value
        return value


def drop_cached_values() -> None:
    """Empty the cache without the lock: a worker's event loop must not wait for a load."""
    _cache.clear()


def clear_process_cache() -> None:
    """Empty the cache, and return its memory to the OS."""
    drop_cached_values()
    release_freed_memory()


def release_freed_memory() -> None:
    """Return the allocators' free memory to the OS, as Dask counts it against a worker's limit."""
    pa.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
