"""Remove what versions up to 0.2.0 kept outside an output's prefix on an object store."""

from contextlib import suppress

from nbdask.errors import InputError, OptionError
from nbdask.filesystem.bulk import remove_tree
from nbdask.filesystem.files import list_directory, path_exists, remove_file
from nbdask.publishing.commit import CopyCommitter
from nbdask.publishing.locks import Lock, hold_lease, is_lock
from nbdask.publishing.output_directory import COMMIT_MARKER_NAME, OutputDirectory


def clear_legacy_work_directories(target: OutputDirectory, lock: Lock) -> None:
    """Roll back an unfinished swap of an older version, and remove its staged files.

    Raises UnavailableError if such a run still holds its lease.
    """
    for location in target.legacy_locations:
        names = []
        with suppress(InputError):
            names = list_directory(location.work_url)
        if not names:
            continue
        # Without write access, leftovers can stay, but an unfinished swap cannot.
        ignored_errors = () if COMMIT_MARKER_NAME in names else (OptionError,)
        with suppress(*ignored_errors), hold_lease(location.work_url, str(target)):
            CopyCommitter(target, lock, location.work_url).recover()
            for name in list_directory(location.work_url):
                if not is_lock(name):
                    remove_tree(f"{location.work_url}/{name}")


def remove_legacy_side_files(target: OutputDirectory) -> None:
    """Remove the rejected rows and the run record of a result that has been replaced."""
    for url in target.find_legacy_rejections():
        remove_file(url)
    for location in target.legacy_locations:
        # In a versioned bucket, removing a missing key would create a delete marker.
        with suppress(InputError, OptionError):
            if path_exists(location.record_url):
                remove_file(location.record_url)
