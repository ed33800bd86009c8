"""Readers for zip and tar archives that return every entry or raise an error."""

import codecs
import lzma
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from compression import zstd
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

from nbdask.errors import InputError
from nbdask.readers.chunks import make_damage_error, open_stream
from nbdask.readers.sources import Source

#: A container may unpack to `_MAX_EXPANSION` times its size, and always to `_MIN_SIZE_LIMIT` bytes.
_MAX_EXPANSION = 200
_MIN_SIZE_LIMIT = 1 << 30
_MAX_ENTRY_COUNT = 10_000_000
_MAX_LINK_SIZE = 4096
_ZIP_UTF8_FLAG = 0x800
_ZIP_ENCRYPTED_FLAG = 0x1
#: Values of `ZipInfo.create_system` whose file names are bytes in no declared encoding.
_ZIP_UNIX_SYSTEMS = (3, 19)
#: Windows uses these code pages for file names as well as for text.
_EAST_ASIAN_CODECS = (
    "cp932",
    "shift_jis",
    "gbk",
    "gb2312",
    "gb18030",
    "cp949",
    "euc_kr",
    "cp950",
    "big5",
)
#: The bytes that are box-drawing characters or mathematical symbols in cp437.
_CP437_SYMBOL = re.compile(rb"[\xb0-\xe0\xe2-\xf7\xf9-\xff]")
_ZIP_END_RECORD_SIZE = 22
#: Devices, pipes, directories, and GNU's directory listings and volume labels.
_TAR_TYPES_WITHOUT_DATA = (
    *(tarfile.CHRTYPE, tarfile.BLKTYPE, tarfile.FIFOTYPE, tarfile.DIRTYPE),
    *(b"D", b"V"),
)
EXTRACT_REMEDY = "Extract it with another tool and give the directory."

#: A file name and a binary stream of the file's contents.
Member = tuple[str, Any]


@dataclass(frozen=True)
class ArchiveEntry:
    """A file or a link in an archive."""

    name: str
    #: The contents of a file, valid until the next entry is read. None for a link.
    stream: Any = None
    link_target: str = ""
    #: The target of a hard link is relative to the archive's root, not to the link's directory.
    is_hard_link: bool = False


def get_size_limit(container: Source) -> int:
    """Return the number of bytes that `container` may unpack to."""
    return max(_MAX_EXPANSION * container.size, _MIN_SIZE_LIMIT)


class UnpackBudget:
    """The running totals for one input file, including any archives nested in it."""

    def __init__(self, container: Source) -> None:
        self._container = container
        self._size = 0
        self._entry_count = 0

    def consume(self, size: int, entry_count: int = 0) -> None:
        """Add to the totals, and raise InputError if either exceeds its limit."""
        self._size += size
        self._entry_count += entry_count
        if self._size > get_size_limit(self._container) or self._entry_count > _MAX_ENTRY_COUNT:
            raise InputError(
                f"{self._container} unpacks past the limit, which is 1 GiB or {_MAX_EXPANSION} "
                f"times its size, in {_MAX_ENTRY_COUNT:,} files. {EXTRACT_REMEDY}"
            )


@contextmanager
def translate_archive_errors(archive: Source) -> Iterator[None]:
    """Convert the exceptions that zipfile and tarfile raise for bad data to InputError."""
    try:
        yield
    except (
        zipfile.BadZipFile,
        tarfile.TarError,
        zlib.error,
        lzma.LZMAError,
        zstd.ZstdError,
        EOFError,
        UnicodeDecodeError,
    ) as error:
        raise make_damage_error(archive, error) from None
    except NotImplementedError as error:
        raise InputError(f"{archive} cannot be unpacked ({error}). {EXTRACT_REMEDY}") from None
    except OSError as error:
        # The bz2 module reports invalid data as an OSError without an errno.
        if type(error) is not OSError or error.errno:
            raise
        raise make_damage_error(archive, error) from None


def _check_zip_directory(file: Any, archive: zipfile.ZipFile) -> None:
    """Raise BadZipFile if the central directory that zipfile read omits entries."""
    entries = archive.infolist()
    file.seek(-_ZIP_END_RECORD_SIZE - len(archive.comment), 2)
    end_record = file.read(_ZIP_END_RECORD_SIZE)
    declared_count = int.from_bytes(end_record[10:12], "little")
    # The field has 16 bits: zip64 sets it to 0xFFFF, and older tools let it overflow.
    if end_record.startswith(b"PK\5\6") and declared_count not in (len(entries) & 0xFFFF, 0xFFFF):
        raise zipfile.BadZipFile(f"expected {declared_count} entries, found {len(entries)}")
    if all(entry.header_offset for entry in entries):
        # zipfile ignores leading data, even if that is another archive or a truncated outer one.
        file.seek(0)
        if file.read(4) == b"PK\3\4":
            raise zipfile.BadZipFile("the first entry is missing from the central directory")


@contextmanager
def open_zip(source: Source, budget: UnpackBudget) -> Iterator[zipfile.ZipFile]:
    """Open a zip file, and charge its declared sizes, which zipfile never exceeds, to `budget`."""
    with source.open(read_ahead=True) as file, zipfile.ZipFile(file) as archive:
        _check_zip_directory(file, archive)
        entries = archive.infolist()
        budget.consume(sum(entry.file_size for entry in entries), len(entries))
        for entry in entries:
            if entry.flag_bits & _ZIP_ENCRYPTED_FLAG:
                raise InputError(f"{source}: {entry.filename!r} is encrypted. {EXTRACT_REMEDY}")
        yield archive


def _get_undecoded_name(entry: zipfile.ZipInfo) -> bytes:
    """Return the stored name of `entry`, or no bytes if the archive declares its encoding."""
    # zipfile has already applied Info-ZIP's Unicode path field if the two names differ.
    is_declared = entry.flag_bits & _ZIP_UTF8_FLAG or entry.filename != entry.orig_filename
    return b"" if is_declared else entry.filename.encode("cp437")


def _decode_zip_names(entries: Sequence[zipfile.ZipInfo], encoding: str) -> Iterator[str]:
    """Yield each path with forward slashes. Bytes of an unknown code page become surrogates."""
    stored_names = list(map(_get_undecoded_name, entries))
    # macOS and Info-ZIP write UTF-8 without the flag.
    other_names = {name for name in stored_names if name.decode(errors="ignore").encode() != name}
    is_east_asian = codecs.lookup(encoding).name in _EAST_ASIAN_CODECS
    # cp437 is specified for DOS and Windows, but Windows writes its local code page.
    is_cp437 = not any(map(_CP437_SYMBOL.search, other_names))
    for entry, stored_name in zip(entries, stored_names, strict=True):
        codec = "utf-8"
        if stored_name in other_names:
            if is_east_asian:
                codec = encoding
            elif is_cp437 and entry.create_system not in _ZIP_UNIX_SYSTEMS:
                codec = "cp437"
        name = stored_name.decode(codec, "surrogateescape") or entry.filename
        # After an undecoded byte, a backslash may be the second byte of a character.
        yield re.sub(r"(?<![\udc80-\udcff])\\", "/", name)


def read_zip_entries(source: Source, budget: UnpackBudget) -> Iterator[ArchiveEntry]:
    """Yield the files and symbolic links of a zip archive."""
    with open_zip(source, budget) as archive:
        entries = archive.infolist()
        for entry, name in zip(entries, _decode_zip_names(entries, source.encoding), strict=True):
            if name.endswith("/") and not entry.file_size:
                continue
            with archive.open(entry) as stream:
                if stat.S_ISLNK(entry.external_attr >> 16):
                    target = stream.read(_MAX_LINK_SIZE).decode(errors="surrogateescape")
                    yield ArchiveEntry(name, link_target=target)
                else:
                    yield ArchiveEntry(name, stream)


class _StrictTarInfo(tarfile.TarInfo):
    """A header parser that rejects what tarfile would take for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: Any) -> Self:
        try:
            entry = super().fromtarfile(archive)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            archive.is_after_end_marker = True
            archive.budget.consume(tarfile.BLOCKSIZE)
            raise
        except tarfile.EmptyHeaderError:  # type: ignore[attr-defined]
            if archive.is_after_end_marker:
                raise
            raise tarfile.ReadError("the end-of-archive marker is missing") from None
        except (tarfile.HeaderError, ValueError) as error:
            raise tarfile.ReadError(f"{error} at offset {archive.offset}") from None
        archive.is_after_end_marker = False
        return entry


class _StrictTarFile(tarfile.TarFile):
    """Reads concatenated archives to the end of the stream, where its checksum is verified."""

    tarinfo = _StrictTarInfo
    ignore_zeros = True
    encoding = "utf-8"

    def __init__(self, *args: Any, budget: UnpackBudget, **kwargs: Any) -> None:
        self.budget = budget
        self.is_after_end_marker = False
        super().__init__(*args, **kwargs)


def read_tar_entries(source: Source, budget: UnpackBudget) -> Iterator[ArchiveEntry]:
    """Yield the files and links of a tar archive, which may be compressed."""
    options: dict[str, Any] = {"mode": "r|", "budget": budget}
    with (
        open_stream(replace(source, encoding="utf-8")) as stream,
        _StrictTarFile.open(fileobj=stream, **options) as archive,
    ):
        for entry in archive:
            budget.consume(max(entry.size, 0), 1)
            if entry.isfile():
                yield ArchiveEntry(entry.name, archive.extractfile(entry))
            elif entry.islnk() or entry.issym():
                yield ArchiveEntry(entry.name, None, entry.linkname, entry.islnk())
            elif entry.type not in _TAR_TYPES_WITHOUT_DATA:
                raise NotImplementedError(f"{entry.name!r} has the entry type {entry.type!r}")
