"""Start-up and exit of a process that runs one command and nothing else."""

import atexit
import ctypes
import gc
import logging
import os
import signal
import sys
from typing import NoReturn

lazy import pyarrow as pa

#: Parameters of mallopt(3).
_M_TRIM_THRESHOLD = -1
_M_TOP_PAD = -2
_M_MMAP_THRESHOLD = -3


def configure_process() -> None:
    """Configure the streams, logging, SIGTERM, the libraries and memory management."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    logging.getLogger("nbdask").addHandler(logging.StreamHandler())
    # Dask's client logs a traceback for each failure that the command reports in one line.
    os.environ.setdefault("DASK_LOGGING__DISTRIBUTED", "critical")
    logging.getLogger("distributed.client").addFilter(lambda record: not record.exc_info)
    signal.signal(signal.SIGTERM, lambda signal_number, _: sys.exit(128 + signal_number))
    # Dask tasks provide the parallelism, and idle BLAS threads would busy-wait on their cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    # Importing the libraries makes many objects and no garbage.
    gc.set_threshold(200_000)
    _configure_malloc()


def _configure_malloc() -> None:
    """Make glibc retain freed memory, so that each block's arrays cause no new page faults."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)
        mallopt(_M_TOP_PAD, 64 << 20)


class _PandasBlocker:
    """A `sys.meta_path` finder that makes `import pandas` fail."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def import_pyarrow_without_pandas() -> None:
    """Make pyarrow's one check for pandas fail, which saves 0.3 s of CPU time in each command.

    pyarrow imports pandas at its first conversion, from compiled code, which a lazy-import filter
    cannot defer. Afterwards pandas can be imported, but `pa.array` does not recognise its objects.
    So this suits only a process that gets no data from a caller.
    """
    blocker = _PandasBlocker()
    sys.meta_path.insert(0, blocker)
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(blocker)


def _flush_streams() -> None:
    """Flush stdout and stderr, discarding output that cannot be written."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            # The interpreter would flush the buffer again, print the error and exit 120.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def exit_process(code: int) -> NoReturn:
    """Exit with `code`, skipping interpreter finalisation unless child processes need it."""
    if "distributed" in sys.modules or "multiprocessing.resource_tracker" in sys.modules:
        gc.freeze()
        _flush_streams()
        sys.exit(code)
    atexit._run_exitfuncs()
    _flush_streams()
    os._exit(code)
