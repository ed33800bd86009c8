"""Unpacking of one archive, and of the archives nested in it, to scratch."""

import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from nbdask.errors import InputError
from nbdask.filesystem.listing import get_natural_sort_key
from nbdask.readers.chunks import open_stream
from nbdask.readers.containers.archive_links import (
    LinkedSource,
    drop_redundant_links,
    expand_link,
    resolve_link,
)
from nbdask.readers.containers.archives import (
    EXTRACT_REMEDY,
    ArchiveEntry,
    UnpackBudget,
    read_tar_entries,
    read_zip_entries,
    translate_archive_errors,
)
from nbdask.readers.containers.scratch_copies import COPY_BUFFER_SIZE, ScratchWriter, rename_member
from nbdask.readers.file_names import is_tool_file
from nbdask.readers.sources import Source

_MAX_NESTING_DEPTH = 8
#: The compression suffix that each abbreviated tar extension stands for.
_TAR_ABBREVIATIONS = {"tbz": "bz2", "tbz2": "bz2", "txz": "xz", "tzst": "zst"}
_ARCHIVE_EXTENSIONS = {"zip", "tar", *_TAR_ABBREVIATIONS}


def get_last_extension(source: Source) -> str:
    """Return the extension before any compression suffix, without its dot."""
    return source.extensions.rpartition(".")[2]


def is_archive(source: Source) -> bool:
    """Return whether the name of `source` is that of a zip or tar archive."""
    return get_last_extension(source) in _ARCHIVE_EXTENSIONS


def decompress_to_scratch(source: Source, writer: ScratchWriter) -> Source:
    """Return a seekable, uncompressed copy of `source`, or `source` if it is not compressed."""
    if not source.compression:
        return source
    budget = UnpackBudget(source)

    def write(file: Any) -> None:
        with open_stream(replace(source, encoding="utf-8")) as stream:
            while data := stream.read(COPY_BUFFER_SIZE):
                budget.consume(len(data))
                file.write(data)

    return replace(writer.write_member(source, "decompressed", write), alias=str(source))


def _read_entries(
    archive: Source, writer: ScratchWriter, budget: UnpackBudget
) -> Iterator[ArchiveEntry]:
    extension = get_last_extension(archive)
    if extension == "zip":
        return read_zip_entries(decompress_to_scratch(archive, writer), budget)
    if suffix := _TAR_ABBREVIATIONS.get(extension):
        archive = replace(archive, inner_path=f"archive.tar.{suffix}")
    return read_tar_entries(archive, budget)


def _normalize_name(name: str) -> str:
    return posixpath.normpath(f"/{name}").lstrip("/")


def _is_metadata(name: str) -> bool:
    """Return whether the path `name` is or lies in a tool's file, such as `.DS_Store` or `.git`."""
    return any(map(is_tool_file, name.split("/")))


def _make_link(archive: Source, name: str, target: Source) -> Source:
    return LinkedSource.from_source(rename_member(target, archive, name))


def _make_link_error(archive: Source, name: str, target: str) -> InputError:
    return InputError(
        f"{archive}: {name!r} is a link to {target!r}, which is not a file in the archive. "
        "Create the archive again with links dereferenced (tar -h, or zip without -y)."
    )


def _resolve_symlinks(
    archive: Source, members: Mapping[str, Source], targets: Mapping[str, str], budget: UnpackBudget
) -> dict[str, Source]:
    """Return a member for each file that a symbolic link in `targets` leads to."""
    links: dict[str, Source] = {}
    for name in targets:
        real_path = resolve_link(name, targets)
        paths = [] if real_path is None else list(expand_link(name, real_path, members))
        if not paths and not _is_metadata(name):
            raise _make_link_error(archive, name, targets[name])
        budget.consume(0, len(paths))
        links |= {
            path: _make_link(archive, path, members[target_path]) for path, target_path in paths
        }
    return links


def _copy_members(archive: Source, writer: ScratchWriter, budget: UnpackBudget) -> list[Source]:
    """Copy the members of `archive` to scratch, and return them in natural order."""
    members: dict[str, Source] = {}
    symlink_targets: dict[str, str] = {}
    with translate_archive_errors(archive):
        for entry in _read_entries(archive, writer, budget):
            name = _normalize_name(entry.name)
            target = _normalize_name(entry.link_target)
            is_duplicate = name in members or name in symlink_targets
            if is_duplicate and entry.is_hard_link and target == name:
                # GNU tar stores a file that was listed twice as a hard link to itself.
                continue
            if is_duplicate and not _is_metadata(name):
                raise InputError(
                    f"{archive} has several members named {name!r}, which may be versions of one "
                    f"file or different files. {EXTRACT_REMEDY}"
                )
            if entry.stream is not None:
                members[name] = writer.copy_member(archive, name, entry.stream)
            elif not entry.is_hard_link:
                symlink_targets[name] = entry.link_target
            elif target in members:
                members[name] = _make_link(archive, name, members[target])
            else:
                raise _make_link_error(archive, name, entry.link_target)
    members = _resolve_symlinks(archive, members, symlink_targets, budget) | members
    return [members[name] for name in sorted(members, key=get_natural_sort_key)]


def _is_nested_archive(member: Source) -> bool:
    """Return whether to unpack `member`. `__MACOSX/._data.zip`, for one, is not a zip file."""
    return is_archive(member) and member.size > 0 and not _is_metadata(member.inner_path)


def _unpack_recursively(
    archive: Source, writer: ScratchWriter, budget: UnpackBudget, depth: int
) -> Iterator[Source]:
    if depth > _MAX_NESTING_DEPTH:
        raise InputError(
            f"{archive} is nested past the limit of {_MAX_NESTING_DEPTH} archives. {EXTRACT_REMEDY}"
        )
    members = _copy_members(archive, writer, budget)
    nested = drop_redundant_links(list(filter(_is_nested_archive, members)))
    nested_names = {member.inner_path for member in nested}
    for member in members:
        if member.inner_path in nested_names:
            for nested_member in _unpack_recursively(member, writer, budget, depth + 1):
                yield replace(
                    nested_member, inner_path=f"{member.inner_path}/{nested_member.inner_path}"
                )
        elif not _is_nested_archive(member):
            yield member


def unpack_archive(archive: Source, writer: ScratchWriter) -> list[Source]:
    """Return all members of `archive`. A nested archive becomes a directory of its own name."""
    return list(_unpack_recursively(archive, writer, UnpackBudget(archive), depth=1))
