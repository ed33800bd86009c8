"""Owners, groups and modes of local paths, so that a run's files can match its output's."""

import os
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from nbdask.filesystem.files import make_directories

_GROUP_BITS = 0o070
_OTHERS_BITS = 0o007


def _set_owner(path: str, user_id: int, group_id: int) -> bool:
    """Try to change the owner and group of `path`, and return whether the group was set.

    Only root can change the owner, so the second attempt changes the group alone.
    """
    for owner_id in (user_id, -1):
        with suppress(OSError):
            os.chown(path, owner_id, group_id)
            return True
    return False


def _set_mode(path: str, mode: int) -> None:
    """Try to chmod `path`; it may belong to another user, or its file system may lack modes."""
    with suppress(PermissionError, NotImplementedError):
        os.chmod(path, mode)


def _limit_group_to_others(mode: int) -> int:
    """Clear the group bits of `mode` that others lack, for a file that has the wrong group."""
    return mode & ~_GROUP_BITS | mode & (mode & _OTHERS_BITS) << 3


@dataclass(frozen=True)
class ReadAccess:
    """Who besides its owner may read a file, or traverse a directory."""

    owner: int
    group: int
    group_can_read: bool
    others_can_read: bool


def get_read_access(path: str) -> ReadAccess | None:
    """Return the restriction that `path` imposes, or None if it is public or does not exist."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    others_bit = stat.S_IXOTH if stat.S_ISDIR(status.st_mode) else stat.S_IROTH
    others_can_read = bool(status.st_mode & others_bit)
    group_can_read = bool(status.st_mode & others_bit << 3)
    if group_can_read and others_can_read:
        return None
    return ReadAccess(status.st_uid, status.st_gid, group_can_read, others_can_read)


def get_allowed_mode(limits: Iterable[ReadAccess], group: int) -> int:
    """Return the mode bits of a file in `group` that admit no user whom `limits` exclude."""
    allowed_mode = 0o7777
    for limit in limits:
        if not (limit.group_can_read and limit.group == group):
            allowed_mode &= ~_GROUP_BITS
        if not (limit.others_can_read and limit.group == group):
            allowed_mode &= ~_OTHERS_BITS
    return allowed_mode


def limit_mode(path: str, limits: Iterable[ReadAccess]) -> None:
    """Clear the mode bits of `path` that admit a user whom `limits` exclude."""
    status = os.stat(path)
    mode = stat.S_IMODE(status.st_mode)
    if (limited_mode := mode & get_allowed_mode(limits, status.st_gid)) != mode:
        _set_mode(path, limited_mode)


def restrict_access(path: str, reference_paths: Iterable[str]) -> None:
    """Deny `path` to users who cannot read or traverse all of `reference_paths`."""
    limit_mode(path, filter(None, map(get_read_access, reference_paths)))


def copy_group_and_mode(original: str, copy: str) -> None:
    """Give `copy` the group and mode of `original`, but not its owner."""
    status = os.stat(original)
    mode = stat.S_IMODE(status.st_mode)
    _set_mode(copy, mode if _set_owner(copy, -1, status.st_gid) else _limit_group_to_others(mode))


def copy_access(source: str, destination: str) -> None:
    """Give `destination` the owner, group, mode and ACL of `source`, but keep its timestamps."""
    source_status = os.stat(source)
    destination_status = os.stat(destination)
    has_group = _set_owner(destination, source_status.st_uid, source_status.st_gid)
    with suppress(OSError):
        shutil.copystat(source, destination)
        os.utime(destination, ns=(destination_status.st_atime_ns, destination_status.st_mtime_ns))
    mode = stat.S_IMODE(source_status.st_mode)
    _set_mode(destination, mode if has_group else _limit_group_to_others(mode))


def make_directory_like(template_directory: str, path: str) -> None:
    """Create `path` with the permissions of `template_directory`, unless it already exists."""
    with suppress(FileExistsError):
        os.mkdir(path, 0o700)
        copy_access(template_directory, path)
        mode = stat.S_IMODE(os.stat(path).st_mode) | stat.S_IRWXU
        # A sticky template such as /tmp is world-writable but protects each user's files, so
        # clear the sticky bit and the write bits of the group and others.
        _set_mode(path, mode & ~0o1022 if mode & stat.S_ISVTX else mode)


def make_scratch_directory(path: str) -> None:
    """Create a directory that only users with write permission, such as workers, can read."""
    make_directories(path)
    mode = stat.S_IMODE(os.stat(path).st_mode)
    if not mode & stat.S_IWGRP:
        mode &= ~_GROUP_BITS
    if not mode & stat.S_IWOTH:
        mode &= ~_OTHERS_BITS
    _set_mode(path, mode)
