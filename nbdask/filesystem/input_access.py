"""Who may read a run's local input files, and limiting copies of their data to those users."""

import os
import shutil
import stat
import struct
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace

from nbdask.filesystem.access import (
    ReadAccess,
    copy_group_and_mode,
    get_allowed_mode,
    get_read_access,
    limit_mode,
)
from nbdask.filesystem.errors import translate_storage_errors
from nbdask.filesystem.files import fsync_directory, open_atomic

#: Linux's encoding of an ACL: a 4-byte version, then entries of tag, permissions and id.
_ACL_ENTRY = struct.Struct("<HHI")
_ACL_OWNING_GROUP_TAG = 4


def _get_input_access(path: str) -> ReadAccess | None:
    """Return `get_read_access(path)`, corrected for an ACL, whose mask is the mode's group bits."""
    limit = get_read_access(path)
    if limit and limit.group_can_read:
        with suppress(OSError, AttributeError):
            entries = _ACL_ENTRY.iter_unpack(os.getxattr(path, "system.posix_acl_access")[4:])
            permissions = {tag: bits for tag, bits, _ in entries}[_ACL_OWNING_GROUP_TAG]
            required_bit = os.X_OK if os.path.isdir(path) else os.R_OK
            return replace(limit, group_can_read=bool(permissions & required_bit))
    return limit


class InputAccess:
    """The access restrictions of a growing set of files and of the directories above them."""

    def __init__(self) -> None:
        self._visited_paths: set[str] = set()
        self._file_limits: set[ReadAccess] = set()
        self._directory_limits: dict[str, ReadAccess] = {}

    def add_files(self, real_paths: Iterable[str]) -> None:
        """Record the restrictions of `real_paths`, with one `stat` for each new path."""
        for path in real_paths:
            if path in self._visited_paths:
                continue
            with translate_storage_errors(path):
                if limit := _get_input_access(path):
                    self._file_limits.add(limit)
                self._add_directory(os.path.dirname(path))
            self._visited_paths.add(path)

    def _add_directory(self, directory: str) -> None:
        while directory not in self._visited_paths:
            if limit := _get_input_access(directory):
                self._directory_limits[directory] = limit
            self._visited_paths.add(directory)
            directory = os.path.dirname(directory)

    def get_limits(self, output_path: str) -> set[ReadAccess]:
        """Return the restrictions, except of directories that also contain `output_path`."""
        return self._file_limits | {
            limit
            for directory, limit in self._directory_limits.items()
            if os.path.commonpath([directory, output_path]) != directory
        }


def restrict_file(path: str, limits: Collection[ReadAccess]) -> None:
    """Make the file `path` unreadable for users whom any of `limits` excludes."""
    status = os.stat(path)
    mode = stat.S_IMODE(status.st_mode)
    is_too_permissive = mode & get_allowed_mode(limits, status.st_gid) != mode
    is_current_user_owner = status.st_uid == os.geteuid()
    is_owner_allowed = is_current_user_owner or all(
        limit.others_can_read or limit.owner == status.st_uid for limit in limits
    )
    if is_owner_allowed and not is_too_permissive:
        return
    if is_owner_allowed and status.st_nlink == 1 and (is_current_user_owner or os.geteuid() == 0):
        limit_mode(path, limits)
        return

    # chmod would also change the model that shares a hard link, and fails on a worker's file.
    def set_access(copy_path: str) -> None:
        copy_group_and_mode(path, copy_path)
        limit_mode(copy_path, limits)

    with open(path, "rb") as original, open_atomic(path, restrict=set_access) as copy:
        shutil.copyfileobj(original, copy)
    fsync_directory(os.path.dirname(path))
