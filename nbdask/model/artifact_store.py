"""Read and write typed values as the files of a model directory or a scratch directory."""

import json
import logging
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, filterfalse, pairwise
from typing import Any

import pyarrow as pa
import xxhash

from nbdask.errors import InputError, NbdaskError, UnavailableError
from nbdask.filesystem.files import (
    is_read_denied,
    open_atomic,
    read_bytes,
    read_if_present,
    read_mapped,
    remove_file,
)
from nbdask.filesystem.paths import redact_credentials
from nbdask.filesystem.threads import map_in_threads
from nbdask.model.manifest import MANIFEST_NAME

#: A file name, and the start and stop offsets of one value in that file.
Span = tuple[str, int, int]
#: The restricted model files that predictions do not need, by prefix, and the effect of their loss.
_OPTIONAL_FILE_EFFECTS = {
    "seen": "words that selection dropped count as unknown",
    "names": "words are shown by their ids",
}


@dataclass(frozen=True)
class Codec[Value]:
    """A serialisation format.

    `encode` returns a buffer or a list of buffers. `decode` raises ValueError on damaged data.
    """

    encode: Callable[[Value], Any]
    decode: Callable[[bytes], Value]
    #: A faster codec for scratch files, which need neither compression nor validation.
    scratch_codec: Codec[Value] | None = None


def _write_buffers(file: Any, data: Any) -> int:
    """Write a buffer or a list of buffers, and return the number of bytes written."""
    return sum(map(file.write, data if isinstance(data, list) else [data]))


@dataclass(frozen=True)
class ArtifactStore:
    """A directory of encoded values, on a local disk or an object store."""

    url: str
    #: The XXH3 of each file of a saved model.
    checksums: Mapping[str, str] = field(default_factory=dict)
    #: False for scratch, whose files are neither fsynced nor verified, and are memory-mapped.
    durable: bool = True

    def write[Value](self, codec: Codec[Value], value: Value, *names: str) -> None:
        """Encode `value` once, and write it atomically under each of `names`."""
        data = (codec if self.durable else codec.scratch_codec or codec).encode(value)
        for name in names:
            with open_atomic(f"{self.url}/{name}", self.durable) as file:
                _write_buffers(file, data)

    def write_spans[Value](
        self, codec: Codec[Value], values: Iterable[Value], name: str
    ) -> list[Span]:
        """Write `values` to one file, and return the span of each for `read_span`."""
        with open_atomic(f"{self.url}/{name}", self.durable) as file:
            byte_counts = [_write_buffers(file, codec.encode(value)) for value in values]
        offsets = accumulate(byte_counts, initial=0)
        return [(name, start, stop) for start, stop in pairwise(offsets)]

    def read_span[Value](self, codec: Codec[Value], span: Span) -> Value:
        """Read one of the values that `write_spans` wrote."""
        name, start, stop = span
        return codec.decode(read_mapped(f"{self.url}/{name}", start, stop))

    def remove(self, name: str) -> None:
        remove_file(f"{self.url}/{name}")

    def restrict_to_file(self, name: str) -> ArtifactStore:
        """Return a store with only the checksum of `name`, to keep a task's arguments small."""
        return replace(self, checksums={name: self.checksums[name]} if self.checksums else {})

    def compute_checksum(self, name: str) -> str:
        return xxhash.xxh3_64_hexdigest(read_bytes(f"{self.url}/{name}"))

    def _read_verified_bytes(self, name: str) -> bytes:
        """Return the content of `name`; raise ValueError if it is missing or was altered."""
        data = read_if_present(f"{self.url}/{name}")
        expected_checksum = self.checksums.get(name)
        if data is None:
            raise ValueError("it is missing")
        if expected_checksum and xxhash.xxh3_64_hexdigest(data) != expected_checksum:
            raise ValueError(f"it is not the file that {MANIFEST_NAME} describes")
        return data

    def _check_not_replaced(self) -> None:
        """Raise UnavailableError if the manifest no longer lists this store's checksums."""
        manifest_data = read_if_present(f"{self.url}/{MANIFEST_NAME}")
        if (
            manifest_data is None
            or not self.checksums.items() <= json.loads(manifest_data)["checksums"].items()
        ):
            raise UnavailableError(
                f"The model {redact_credentials(self.url)} was replaced while it was in use. "
                "Try again."
            )

    def read[Value](self, codec: Codec[Value], name: str) -> Value:
        """Read the file `name`.

        A durable store raises InputError if the file is damaged, and UnavailableError if another
        run has replaced the model.
        """
        if not self.durable:
            return (codec.scratch_codec or codec).decode(read_mapped(f"{self.url}/{name}"))
        with translate_corruption_errors(self.url, name):
            try:
                data = self._read_verified_bytes(name)
            except NbdaskError:
                raise
            except ValueError:
                self._check_not_replaced()
                # Retry: a swap that was rolled back may have removed the file temporarily.
                data = self._read_verified_bytes(name)
            return codec.decode(data)

    def read_all[Value](self, codec: Codec[Value], names: Iterable[str]) -> list[Value]:
        """Read the files `names`, except optional ones that this user may not read."""
        return map_in_threads(
            partial(self.read, codec), list(filterfalse(self._should_skip, names))
        )

    def _should_skip(self, name: str) -> bool:
        """Return whether `name` is an optional file that this user may not read, and warn if so."""
        effect = _OPTIONAL_FILE_EFFECTS.get(name.partition("-")[0])
        if not effect or not is_read_denied(f"{self.url}/{name}"):
            return False
        logging.getLogger("nbdask").warning(
            "No permission to read %s/%s, so %s.", self.url, name, effect
        )
        return True


@dataclass(frozen=True)
class InMemoryArtifactStore(ArtifactStore):
    """A store that keeps the values in memory without encoding them, for temporary models."""

    url: str = field(default_factory=lambda: uuid.uuid4().hex)
    values: dict[str, Any] = field(default_factory=dict)

    def write[Value](self, codec: Codec[Value], value: Value, *names: str) -> None:
        self.values.update(dict.fromkeys(names, value))

    def read[Value](self, codec: Codec[Value], name: str) -> Value:
        return self.values[name]

    def write_spans[Value](
        self, codec: Codec[Value], values: Iterable[Value], name: str
    ) -> list[Span]:
        self.values[name] = list(values)
        return [(name, index, index + 1) for index in range(len(self.values[name]))]

    def read_span[Value](self, codec: Codec[Value], span: Span) -> Value:
        name, index, _ = span
        return self.values[name][index]

    def remove(self, name: str) -> None:
        self.values.pop(name, None)


@contextmanager
def translate_corruption_errors(url: str, name: str) -> Iterator[None]:
    """Convert errors from parsing the file `name` of the model `url` to InputError."""
    try:
        yield
    except NbdaskError:
        raise
    except (
        ValueError,
        LookupError,
        TypeError,
        OSError,
        RecursionError,
        pa.ArrowException,
    ) as error:
        raise InputError(
            f"The model {redact_credentials(url)} is damaged at {name}: "
            f"{str(error).splitlines()[0]}. "
            "Restore it, or remove it and fit again."
        ) from None
