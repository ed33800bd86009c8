"""Copies of input data are no more readable than the input, and scratch lies beside the output."""

import os
import stat
import struct
import tarfile
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

import nbdask
from nbdask.runtime.workspace import Workspace
from tests.support.running import assert_exit_code, run_and_parse_json
from tests.support.sample_tables import CLEAN

CARD_NUMBER = "4111111111111111"
PRIVATE_TABLE = f"{CLEAN}ham\tmy card is {CARD_NUMBER}\n"
OTHER_USER = 54321
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


@pytest.fixture(autouse=True)
def permissive_umask():
    previous_umask = os.umask(0o002)
    yield
    os.umask(previous_umask)


@pytest.fixture
def private_path(cli):
    path = cli.write("private.tsv", PRIVATE_TABLE)
    path.chmod(0o600)
    return path


def get_mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def get_modes_by_prefix(directory):
    return {path.name.partition("-")[0]: get_mode(path) for path in Path(directory).iterdir()}


def assert_only_unselected_data_is_restricted(model_directory, expected_mode=0o600):
    modes = get_modes_by_prefix(model_directory)
    assert get_mode(model_directory) == 0o775
    assert modes.pop("features") == modes.pop("model.json") == 0o664
    assert set(modes.values()) == {expected_mode}
    assert {"counts", "seen"} <= modes.keys()


@pytest.mark.parametrize("classifier", ["multinomial", "knn"])
def test_every_command_restricts_what_selection_dropped(cli, private_path, classifier):
    settings = ("--min-df", 2, "--classifier", classifier)
    public_path = cli.write("public.tsv", "label\ttext\n" + "ham\tred hat\nspam\tred\n" * 2)
    public_model = cli.folder / "public"
    run_and_parse_json("fit", public_path, "--model", public_model, *settings)
    cli.fit(public_path, *settings)
    cli.fit(private_path, *settings)
    assert_only_unselected_data_is_restricted(cli.model)

    for name, command in {
        "run": ("run", cli.write("job.toml", 'train = "private.tsv"'), *settings),
        "private_model": ("update", public_path, "--from", cli.model),
        "private_input": ("update", private_path, "--from", public_model),
        "merged": ("merge", public_model, cli.model),
    }.items():
        run_and_parse_json(*command, "--model", cli.folder / name)
        assert_only_unselected_data_is_restricted(cli.folder / name)
    assert set(get_modes_by_prefix(public_model).values()) == {0o664}

    for path, model in ((public_path, cli.model), (private_path, public_model)):
        run_and_parse_json("update", path, "--model", model)
        assert_only_unselected_data_is_restricted(model)


@pytest.mark.parametrize(("directory_mode", "expected_mode"), [(0o700, 0o600), (0o750, 0o660)])
def test_a_restricted_ancestor_of_the_input_restricts_the_model(cli, directory_mode, expected_mode):
    path = cli.write("private/2027/t.tsv", PRIVATE_TABLE)
    path.parents[1].chmod(directory_mode)
    (link := cli.folder / "link.tsv").symlink_to(path)
    cli.fit(link, "--min-df", 2)
    assert_only_unselected_data_is_restricted(cli.model, expected_mode)


def test_the_mask_of_an_acl_is_no_group_permission(cli, private_path):
    # user::rw-, user:OTHER_USER:r--, group::---, mask::r--, other::---
    entries = [(1, 6, -1), (2, 4, OTHER_USER), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(private_path, "system.posix_acl_access", acl)
    except OSError, AttributeError:
        pytest.skip("the file system has no ACLs")
    cli.fit(private_path, "--min-df", 2)
    assert_only_unselected_data_is_restricted(cli.model)


@needs_root
def test_the_owner_of_a_replaced_model_does_not_get_the_counts(cli, private_path):
    cli.fit(cli.write("t.tsv", CLEAN))
    for path in cli.model.iterdir():
        os.chown(path, OTHER_USER, -1)
    cli.fit(private_path)
    assert (cli.model / "counts-00000.parquet").stat().st_uid == 0
    assert (cli.model / "model.json").stat().st_uid == OTHER_USER


@contextmanager
def switch_user(user_id):
    os.setresgid(user_id, user_id, 0)
    os.setresuid(user_id, user_id, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)
        os.setresgid(0, 0, 0)


@needs_root
def test_another_user_predicts_without_the_restricted_files(private_path, caplog):
    texts = ["win cash now", f"lunch {CARD_NUMBER}"]
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        for name in ("own", "shared"):
            run_and_parse_json("fit", private_path, "--model", f"{directory}/{name}", "--min-df", 2)
        expected = nbdask.load(f"{directory}/own").predict_table(texts)
        with switch_user(OTHER_USER):
            actual = nbdask.load(f"{directory}/shared").predict_table(texts)
    assert actual == expected
    assert "No permission to read" in caplog.text


def test_copied_and_rejected_rows_are_restricted(cli, private_path):
    cli.fit(cli.write("t.tsv", CLEAN))
    private_path.write_text(f"{PRIVATE_TABLE}a bad row\n")
    options = (private_path, "--model", cli.model, "--max-rejected", 1)
    summary = run_and_parse_json("predict", *options, "--out", cli.out)
    assert get_mode(summary["rejected_file"]) == 0o600
    assert get_modes_by_prefix(cli.out)["part"] == 0o664

    kept = cli.folder / "kept"
    dropped = cli.folder / "dropped"
    run_and_parse_json("predict", *options, "--out", cli.out, "--keep", "text")
    run_and_parse_json("filter", *options, "--out", kept, "--dropped", dropped, "--class", "ham")
    for directory in (cli.out, kept, dropped):
        assert {get_mode(path) for path in directory.glob("part-*")} == {0o600}


@pytest.fixture
def scratch_modes(monkeypatch):
    """Record the mode of each scratch directory that a run uses, by its path."""
    modes = {}
    make_directory = Workspace.create_scratch_store

    def record_directory(workspace):
        directory = make_directory(workspace)
        parent = Path(directory.url).parent
        modes[parent] = get_mode(parent)
        return directory

    monkeypatch.setattr(Workspace, "create_scratch_store", record_directory)
    return modes


def write_archive(path, member_path):
    with tarfile.open(path, "w") as archive:
        archive.add(member_path, member_path.name)
    return path


def test_a_private_archive_is_unpacked_privately_beside_the_output(
    cli, private_path, scratch_modes
):
    archive = write_archive(cli.folder / "t.tar", private_path)
    archive.chmod(0o600)
    cli.fit(cli.write("t.tsv", CLEAN))
    model = ("--model", cli.model)
    for command in (
        ("update", archive, *model),
        ("fit", archive, *model, "--force"),
        ("run", cli.write("job.toml", 'train = "t.tar"'), "--out", cli.folder / "run"),
        ("predict", archive, *model, "--out", cli.folder / "predict"),
        ("evaluate", archive, "--folds", 2, "--out", cli.folder / "evaluate"),
        ("filter", archive, *model, "--out", cli.folder / "filter", "--class", "ham"),
    ):
        scratch_modes.clear()
        run_and_parse_json(*command)
        ((scratch_directory, mode),) = scratch_modes.items()
        assert (scratch_directory.parents[1], mode) == (cli.folder, 0o700)
    assert not list(cli.folder.glob(".*.nbdask"))


def test_data_in_memory_is_written_inside_the_output_prefix(tmp_path):
    texts = ["red round", "yellow long"]
    model = f"memory://{tmp_path.name}/model"
    nbdask.fit(texts, labels=["apple", "banana"], model=model)
    assert list(nbdask.load(model).predict(texts)) == ["apple", "banana"]


def test_data_in_memory_restricts_nothing(cli, scratch_modes):
    nbdask.fit(["red round", "yellow long"], labels=["apple", "banana"], model=cli.model)
    assert [directory.parents[1] for directory in scratch_modes] == [cli.folder]
    assert set(get_modes_by_prefix(cli.model).values()) == {0o664}


def test_an_archive_inside_the_output_is_refused(cli, private_path):
    cli.model.mkdir()
    archive = write_archive(cli.model / "t.tar", private_path)
    assert "which the run replaces" in assert_exit_code(2, "fit", archive, "--model", cli.model)


def test_merge_stages_private_counts_privately(cli, private_path, monkeypatch):
    cli.fit(private_path, "--min-df", 2)
    staging_modes = []
    finish_workspace = Workspace.finish

    def record_staging_mode(workspace):
        staging_modes.append(get_mode(Path(workspace.stagings[0].url).parent))
        finish_workspace(workspace)

    monkeypatch.setattr(Workspace, "finish", record_staging_mode)
    run_and_parse_json("merge", cli.model, "--model", cli.folder / "merged")
    assert staging_modes == [0o700]
