"""An archive gives every member under its real name, or an InputError."""

import bz2
import gzip
import io
import lzma
import os
import stat
import struct
import subprocess
import tarfile
import tempfile
import zipfile
import zlib
from compression import zstd
from pathlib import Path

import pytest

from nbdask.errors import InputError
from nbdask.readers.containers import archives
from nbdask.readers.containers.conversion import unpack_archives
from nbdask.readers.sources import find_sources
from tests.support import oracles
from tests.support.archives import build_zip
from tests.support.running import run_and_parse_json
from tests.support.sample_tables import CLEAN, ROWS

FILES = {"a.tsv": b"first\n", "d/" + "long" * 30 + ".tsv": b"second\n", "é.tsv": b"third\n"}


def build_tar(files, links=(), tar_format=tarfile.PAX_FORMAT):
    """Return a tar archive of `files` and of `links`, which are (name, type, target)."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tar_format) as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
        for name, link_type, target in links:
            entry = tarfile.TarInfo(name)
            entry.type = link_type
            entry.linkname = target
            archive.addfile(entry)
    return buffer.getvalue()


def unpack_members(name, data):
    """Return the contents of each member, by path."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, name)
        path.write_bytes(data)
        members = unpack_archives(find_sources([str(path)]), lambda: directory)
        return {member.inner_path: Path(member.path).read_bytes() for member in members}


def try_unpack_members(name, data):
    """Return the result of `unpack_members`, or None if it raises `InputError`."""
    try:
        return unpack_members(name, data)
    except InputError:
        return None


@pytest.mark.parametrize("tar_format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_tar_truncated_before_its_end_marker_is_rejected(tar_format):
    data = build_tar(FILES, tar_format=tar_format)
    marker_offset = data.index(b"third") + tarfile.BLOCKSIZE
    for size in [*range(1, marker_offset, 97), *range(512, marker_offset + 1, 512)]:
        assert try_unpack_members("t.tar", data[:size]) is None, size
    assert unpack_members("t.tar", data[: marker_offset + 1024]) == FILES


def test_corrupt_or_zeroed_tar_header_is_rejected():
    data = build_tar(FILES, tar_format=tarfile.GNU_FORMAT)
    for entry in tarfile.TarFile(fileobj=io.BytesIO(data)):
        for replacement in (b"X", bytes(512)):
            corrupt_data = (
                data[: entry.offset] + replacement + data[entry.offset + len(replacement) :]
            )
            assert try_unpack_members("t.tar", corrupt_data) is None
    assert try_unpack_members("t.tar", data + b"trailing text") is None


@pytest.mark.parametrize(
    ("name", "compress"),
    [
        ("t.tar", bytes),
        ("t.tgz", gzip.compress),
        ("t.tbz2", bz2.compress),
        ("t.TXZ", lzma.compress),
        ("t.tzst", zstd.compress),
        ("t.tar.zst", zstd.compress),
    ],
)
def test_concatenated_tars_give_all_members(name, compress):
    parts = [compress(build_tar({path: data})) for path, data in FILES.items()]
    assert unpack_members(name, b"".join(parts)) == FILES
    assert try_unpack_members(name, b"".join(parts)[:-3]) is None


@pytest.mark.parametrize("tar_format", ["gnu", "posix"])
def test_gnu_tar_sparse_file_and_duplicate_entry_are_unpacked(tmp_path, tar_format):
    with open(tmp_path / "sparse", "wb") as file:
        file.seek(1 << 20)
        file.write(b"end")
    os.link(tmp_path / "sparse", tmp_path / "link")
    command = ["tar", "cS", f"--format={tar_format}", "sparse", "link", "sparse"]
    data = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    assert unpack_members("t.tar", data) == dict.fromkeys(
        ["sparse", "link"], bytes(1 << 20) + b"end"
    )


def test_links_are_members_under_their_own_names():
    links = [
        ("x/hard", tarfile.LNKTYPE, ".blobs/1"),
        ("x/chain", tarfile.SYMTYPE, "../latest/1"),
        ("latest", tarfile.SYMTYPE, ".blobs"),
        (".git/hooks", tarfile.SYMTYPE, "/usr/share/hooks"),
    ]
    members = unpack_members("t.tar", build_tar({".blobs/1": b"data"}, links))
    assert members == dict.fromkeys([".blobs/1", "latest/1", "x/chain", "x/hard"], b"data")


@pytest.mark.parametrize("target", ["missing.tsv", "../a.tsv", "/a.tsv", "b.tsv"])
def test_dangling_link_is_rejected(target):
    tar = build_tar(FILES, [("b.tsv", tarfile.SYMTYPE, target)])
    zip_file = build_zip({"b.tsv": target}, external_attr=stat.S_IFLNK << 16)
    for name, data in (("t.tar", tar), ("t.zip", zip_file)):
        with pytest.raises(InputError, match="is a link to"):
            unpack_members(name, data)


@pytest.mark.parametrize("options", [(), ("--format", "tsv")])
def test_a_linked_table_is_read_once(cli, options):
    links = [("a", tarfile.SYMTYPE, "b.tsv"), ("c.tsv", tarfile.LNKTYPE, "b.tsv")]
    path = cli.write("t.tar", build_tar({"b.tsv": CLEAN.encode()}, links))
    assert cli.counts(path, *options) == oracles.counts(ROWS)


def test_a_linked_document_counts_in_its_own_class(cli):
    files = {"ham/1": b"lunch", "ham/2": b"both", "spam/1": b"cash"}
    path = cli.write("t.tar", build_tar(files, [("spam/2", tarfile.LNKTYPE, "ham/2")]))
    assert cli.fit(path, "--format", "folders")["class_documents"] == [2, 2]


@pytest.mark.parametrize(("name", "build_archive"), [("t.tar", build_tar), ("t.zip", build_zip)])
@pytest.mark.parametrize("other_name", ["./a.tsv", "../a.tsv", "/a.tsv"])
def test_colliding_member_names_are_rejected(name, build_archive, other_name):
    with pytest.raises(InputError, match=r"several members named 'a\.tsv'"):
        unpack_members(name, build_archive({"a.tsv": b"1", other_name: b"2"}))


@pytest.mark.parametrize(
    ("stored_name", "system", "expected"),
    [
        ("ré/1".encode(), 3, "ré/1"),
        ("ré/1".encode(), 0, "ré/1"),
        ("ré/1".encode("cp437"), 0, "ré/1"),
        ("ré/1".encode("latin-1"), 3, "r\udce9/1"),
        ("größe/1".encode("cp437"), 0, "größe/1"),
        ("苦/1".encode("cp932"), 0, "\udc8b\udcea/1"),
        (b"re\\1", 0, "re/1"),
    ],
)
def test_zip_names_without_the_utf8_flag_are_decoded(stored_name, system, expected):
    placeholder = "Q" * len(stored_name)
    data = build_zip({placeholder: b"text"}, create_system=system)
    assert unpack_members("t.zip", data.replace(placeholder.encode(), stored_name)) == {
        expected: b"text"
    }


def test_the_encoding_option_decodes_zip_names_from_east_asian_windows(cli):
    data = build_zip({"AAAA/1": b"late parcel", "BBBB/1": b"card fee"}, create_system=0)
    # The second byte of 表 is a backslash.
    data = data.replace(b"AAAA", "苦情".encode("cp932")).replace(b"BBBB", "表示".encode("cp932"))
    arguments = (cli.write("t.zip", data), "--format", "folders")
    assert "--encoding cp932" in cli.fit_fails(3, *arguments)
    assert cli.fit(*arguments, "--encoding", "cp932")["classes"] == ["苦情", "表示"]


def test_the_unicode_path_field_gives_the_name():
    field = struct.pack("<BL", 1, zlib.crc32(b"__/1")) + "苦情/1".encode()
    data = build_zip({"__/1": b"text"}, extra=struct.pack("<HH", 0x7075, len(field)) + field)
    assert unpack_members("t.zip", data) == {"苦情/1": b"text"}


def test_undecodable_name_is_rejected_only_for_a_document(cli):
    path = cli.write("t.tar", build_tar({"r\udce9/1": b"win cash", "ham/1": b"lunch"}))
    assert "is not UTF-8" in cli.fit_fails(3, path, "--format", "folders")
    path = cli.write("t.tar", build_tar({"r\udce9.tsv": CLEAN.encode()}))
    assert cli.counts(path) == oracles.counts(ROWS)
    assert run_and_parse_json("update", path, "--model", cli.model)["added"] == 0


@pytest.mark.parametrize(
    ("attributes", "message"),
    [({"flag_bits": 1}, "is encrypted"), ({"compress_type": 9}, "cannot be unpacked")],
)
def test_unreadable_zip_member_is_rejected(attributes, message):
    with pytest.raises(InputError, match=message):
        unpack_members("t.zip", build_zip(FILES, **attributes))


@pytest.mark.parametrize(
    "method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA, zipfile.ZIP_ZSTANDARD]
)
def test_a_corrupt_zip_byte_never_changes_the_result(method):
    files = {"a": b"first", "é": b"second"}
    data = build_zip(files, method)
    for index in range(len(data)):
        corrupt_data = data[:index] + bytes([data[index] ^ 0x55]) + data[index + 1 :]
        assert try_unpack_members("t.zip", corrupt_data) in (None, files), index


def test_zip_whose_directory_omits_members_is_rejected():
    assert try_unpack_members("t.zip", build_zip({"a": b"1"}) + build_zip({"b": b"2"})) is None
    outer = build_zip({"a": b"1", "inner.zip": build_zip({"b": b"2"})})
    assert try_unpack_members("t.zip", outer[: outer.index(b"PK\5\6") + 22]) is None


def test_nested_and_compressed_archives_are_unpacked():
    inner = gzip.compress(build_zip({"b.tsv": b"2", ".hidden": b""}))
    files = {"a.tsv": b"1", "d/in.zip.gz": inner, "d/._in.zip": b"resource fork"}
    assert unpack_members("t.tar", build_tar(files)) == {
        "a.tsv": b"1",
        "d/._in.zip": b"resource fork",
        "d/in.zip.gz/.hidden": b"",
        "d/in.zip.gz/b.tsv": b"2",
    }


def test_nested_archives_share_the_limits(monkeypatch):
    data = build_zip({"a": b"1"})
    for _ in range(8):
        data = build_zip({"in.zip": data})
    with pytest.raises(InputError, match="nested past the limit"):
        unpack_members("t.zip", data)

    monkeypatch.setattr(archives, "_MIN_SIZE_LIMIT", 10**6)
    inner = build_zip({"a": bytes(600_000)}, zipfile.ZIP_DEFLATED)
    assert unpack_members("t.zip", build_zip({"1.zip": inner}))
    with pytest.raises(InputError, match="past the limit"):
        unpack_members("t.zip", build_zip({"1.zip": inner, "2.zip": inner}))
