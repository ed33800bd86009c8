"""Download and check the public files that the configs use: python jobs/fetch_data.py [DIR]

RCV1-v2 is by Lewis, Yang, Rose and Li, labelled by Reuters editors, and for research use only.
The SMS collection is by Almeida and Gómez Hidalgo. The Titanic tables come by way of
R. Zacharski and Kaggle. The 1984 house votes and Anderson and Fisher's irises come from UCI.
"""

import csv
import shutil
import sys
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from importlib.resources import files
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import pooch

BASE_URL = "https://raw.githubusercontent.com/"


class Download(NamedTuple):
    """A public file, and the directory under the data root that it goes into."""

    folder: str
    #: Relative to `BASE_URL`.
    path: str
    sha256: str
    #: For an archive, a glob pattern of the members to extract.
    members: str | None = None


DOWNLOADS = (
    Download(
        "rcv1",
        "BIDData/datascience/d1005de0d59e83425eb27caad953a0d86375f64a/F15/hw4/data.tar.gz",
        "845fe6a61cd169a06f38d29c456276fc0f5c91b13794956fded68eb8818efcc7",
        "data/*.imat.txt",
    ),
    Download(
        "sms",
        "sokjc/BayesNotBaes/e8c209bd0b124eb67c0521bdcebcc323719a0014/sms.tsv",
        "55341228082b25b832a5868a5ab4b038142a57f70c676c123280af6ff457fe46",
    ),
    Download(
        "titanic",
        "zacharski/cs419/6b7d5b9f1d514d2f2847664d252301717c66c833/entropyNotebookData.txt",
        "ba8cff6d7a05d033bc6b3e0b945e41a4324fb6ed10a94e5722cbaaa49413d034",
    ),
    Download(
        "house-votes",
        "zacharski/pg2dm-python/cff97fc827052ab3032b89bb64455d540c4e15b5/data/ch6/house-votes.zip",
        "2fc39e19f8eee3b6b10d89a582cd3847d3196d60b80c72a7ebd26496e3c24173",
        "house-votes/hv-*",
    ),
    Download(
        "titanic",
        "agconti/kaggle-titanic/a7bbe5952178c669bf0c0d590b72036c0174c19f/data/train.csv",
        "4a437fde05fe5264e1701a7387ac6fb75393772ba38bb2c9c566405af5af4bd7",
    ),
)


def read_archive_members(archive: str) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the content of each file in a zip or tar archive."""
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zip_file:
            yield from ((name, zip_file.read(name)) for name in zip_file.namelist())
        return
    with tarfile.open(archive) as tar_file:
        for member in tar_file:
            if member.isfile() and (file := tar_file.extractfile(member)):
                yield member.name, file.read()


def fetch(root: Path, downloads: Iterable[Download] = DOWNLOADS, base_url: str = BASE_URL) -> None:
    """Download each file, verify its checksum, and copy or extract it under `root`."""
    for download in downloads:
        name = PurePosixPath(download.path).name
        cache_directory = root / ".downloads" / download.folder
        cached_path = pooch.retrieve(
            base_url + download.path, f"sha256:{download.sha256}", name, cache_directory
        )
        directory = root / download.folder
        directory.mkdir(exist_ok=True)
        if not download.members:
            shutil.copyfile(cached_path, directory / name)
            continue
        for member, content in read_archive_members(cached_path):
            path = PurePosixPath(member)
            if fnmatch(str(path), download.members) and not path.name.startswith("."):
                (directory / path.name).write_bytes(content)


def copy_iris(root: Path) -> None:
    """Write scikit-learn's iris data, which has two rows corrected to match Fisher's paper."""
    text = files("sklearn.datasets.data").joinpath("iris.csv").read_text(encoding="utf-8")
    (_, _, *species), *rows = csv.reader(text.splitlines())
    lines = (",".join([*values, f"Iris-{species[int(label)]}\n"]) for *values, label in rows)
    (root / "iris").mkdir(parents=True, exist_ok=True)
    (root / "iris" / "iris.data").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    data_root = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "data"
    try:
        copy_iris(data_root)
        fetch(data_root)
    except (OSError, ValueError) as error:
        sys.exit(f"Could not fetch the data: {error}")
    print(f"The data is in {data_root}")
