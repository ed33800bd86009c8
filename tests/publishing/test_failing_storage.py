"""Inject a failure into the n-th storage call, for every n of a small run."""

import builtins
import errno
import itertools
import os
import shutil
import threading
import uuid

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from tests.support import oracles
from tests.support.oracles import tsv
from tests.support.rejected_rows import read_rejected_rows
from tests.support.running import (
    read_directory_tree,
    read_stored_counts,
    run_and_parse_json,
    run_cli,
)
from tests.support.sample_tables import ROWS

OS_FUNCTIONS = ("stat", "lstat", "listdir", "open", "mkdir", "rename", "replace", "remove", "rmdir")
FSSPEC_METHODS = ("info", "ls", "_open", "cat_file", "pipe_file", "cp_file", "rm_file", "modified")


class FaultyStorage:
    """A directory whose n-th storage call fails, and whose content can be restored."""

    def __init__(self, root, monkeypatch):
        self.root = root
        self.failure_index = None
        self.call_counter = itertools.count()
        self.thread_state = threading.local()
        if "://" in root:
            targets = [(MemoryFileSystem, name) for name in FSSPEC_METHODS]
        else:
            targets = [(builtins, "open"), (os, "fsync"), *((os, name) for name in OS_FUNCTIONS)]
        for owner, name in targets:
            monkeypatch.setattr(owner, name, self.inject_failure(getattr(owner, name)))

    def inject_failure(self, function):
        """Wrap `function` to count its calls under the root, except nested ones, and fail one."""

        def call_or_fail(*arguments, **keywords):
            is_under_root = function.__name__ == "fsync" or self.root.rpartition("/")[2] in repr(
                arguments
            )
            if (
                self.failure_index is None
                or not is_under_root
                or getattr(self.thread_state, "is_in_call", False)
            ):
                return function(*arguments, **keywords)
            if next(self.call_counter) == self.failure_index:
                raise OSError(errno.EIO, "Input/output error")
            self.thread_state.is_in_call = True
            try:
                return function(*arguments, **keywords)
            finally:
                self.thread_state.is_in_call = False

        return call_or_fail

    def restore(self, files):
        fs, path = fsspec.url_to_fs(self.root, auto_mkdir=True)
        if "://" in self.root:
            fs.rm(path, recursive=True)
        else:
            shutil.rmtree(path)
        for name, data in files.items():
            fs.pipe_file(path + name, data)

    def run_with_each_failure(self, *command):
        """Run `command` once for each call that can fail, and yield whether it succeeded."""
        original_files = read_directory_tree(self.root)
        for failure_index in itertools.count():
            self.restore(original_files)
            self.failure_index = failure_index
            self.call_counter = itertools.count()
            exit_code, _, message = run_cli(*command, "--workers", 1)
            self.failure_index = None
            assert exit_code in (0, 75), (failure_index, message)
            if exit_code:
                visible_files = {
                    name: data
                    for name, data in read_directory_tree(self.root).items()
                    if ".nbdask/" not in name and not name.endswith(".unfinished")
                }
                assert visible_files == original_files, (failure_index, message)
            yield exit_code == 0
            if next(self.call_counter) <= failure_index:
                return


@pytest.fixture(params=["disk", "object store"])
def storage(request, tmp_path, monkeypatch):
    parent = tmp_path if request.param == "disk" else "memory://failing"
    root = f"{parent}/{uuid.uuid4().hex}"
    for name, rows in (("in/a/1.tsv", ROWS[:10]), ("in/b/2.tsv", ROWS[10:20])):
        with fsspec.open(f"{root}/{name}", "w") as file:
            file.write(tsv(rows) + "a bad row\n")
    run_and_parse_json("fit", f"{root}/in/a", "--model", f"{root}/model", "--max-rejected", 2)
    return FaultyStorage(root, monkeypatch)


def count_rejected_rows(storage, name):
    return len(read_rejected_rows(storage.root, name))


@pytest.mark.parametrize("command", ["fit", "update"])
def test_a_model_is_replaced_completely_or_not_at_all(storage, command):
    root = storage.root
    failure_count = 0
    options = ("--model", f"{root}/model", "--max-rejected", 2)
    for succeeded in storage.run_with_each_failure(command, f"{root}/in", *options):
        failure_count += not succeeded
        if succeeded:
            assert read_stored_counts(f"{root}/model") == oracles.counts(ROWS[:20])
            assert count_rejected_rows(storage, "model") == 2
    assert succeeded
    assert failure_count > 20


def test_predictions_are_replaced_completely_or_not_at_all(storage):
    root = storage.root
    failure_count = 0
    options = ("--model", f"{root}/model", "--out", f"{root}/out", "--max-rejected", 2)
    run_and_parse_json("predict", f"{root}/in/a", *options)
    for succeeded in storage.run_with_each_failure("predict", f"{root}/in", *options):
        failure_count += not succeeded
        if succeeded:
            assert run_and_parse_json("inspect", f"{root}/out")["documents"] == 20
            assert count_rejected_rows(storage, "out") == 2
    assert succeeded
    assert failure_count > 20
