"""The schema of model.json: a model's settings, training history and files."""

import uuid
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints

from nbdask.model.migrations import FORMAT_VERSION
from nbdask.spec import Calibration
from nbdask.stored_keys import StoredRecord, stored_as

MANIFEST_NAME = "model.json"

#: The prefix of a file name gives its content. A classifier may add prefixes.
#: - features: the counts of the selected features.
#: - counts: the counts of all features, which only update and merge read.
#: - seen: short hashes of all words, if selection dropped some.
#: - references: kNN's training rows.
#: - names: the names of word ids.
FILE_NAME_PATTERN = r"^[a-z]+-[0-9]+\.parquet$"

#: The options that a run may choose for reading its training files.
READING_OPTIONS = (
    *("format", "separator", "quotes", "encoding", "sheet", "max_rejected"),
    *("label", "text", "id", "names", "triples", "first_id"),
)


def format_file_name(prefix: str, index: int | str = 0) -> str:
    """Return the name of a model file, such as features-00000.parquet."""
    return f"{prefix}-{index:0>5}.parquet"


def select_files(files: Mapping[str, int], prefix: str) -> dict[str, int]:
    """Return the entries of `files`, a row count for each name, that have this `prefix`."""
    return {name: row_count for name, row_count in files.items() if name.startswith(f"{prefix}-")}


class TrainingFileRecord(StoredRecord):
    """A training file, identified by the digests of its content and of its label files."""

    name: Annotated[Any, stored_as("name")]
    #: Hashes of the URLs at which it was seen. Format 1 has only the name.
    url_hashes: Annotated[tuple[str, ...], stored_as("addresses")] = ()
    #: The values that its path adds to its rows, as key=value directories do.
    partition_key: Annotated[str, stored_as("place")] = ""
    #: The digests of the stored bytes, of this file and of its label files.
    digest: Annotated[str, stored_as("digest")]
    label_digests: Annotated[str, stored_as("labels")] = ""
    #: The digest and size in bytes of the decompressed content, and its label files' digests.
    #: Format 1 has none of these, but its `digest` serves for a file that was not compressed.
    content_digest: Annotated[str, stored_as("content")] = ""
    content_size: Annotated[int, stored_as("size")] = 0
    label_content_digests: Annotated[str, stored_as("label_content")] = ""
    #: Whether a longer version of it was counted later.
    has_grown: Annotated[bool, stored_as("has_grown")] = False
    #: Whether some of its rows were held out.
    has_held_out_rows: Annotated[bool, stored_as("held_out")] = False
    #: The id of the UpdateRecord that counted it. Empty if format 1 did not record it.
    update_id: Annotated[str, stored_as("batch")] = ""
    #: The numbers of labelled rows and of all records. For a file that grew, only the appended
    #: ones. Not in format 1.
    document_count: Annotated[int | None, stored_as("documents")] = None
    record_count: Annotated[int, stored_as("records")] = 0
    #: By class, the moments of those rows' numeric columns. Subtraction would lose precision.
    moments: Annotated[dict[str, str], stored_as("moments")] = {}
    #: The `content_digest` of the shorter version that it extends.
    base_content_digest: Annotated[str, stored_as("extends")] = ""
    #: The URLs of its label files.
    label_urls: Annotated[tuple[str, ...], stored_as("label_urls")] = ()
    #: The digests of it and its label files, by a hash of URL, size and version tag, so that an
    #: unchanged file is not read again.
    digests_by_version: Annotated[dict[str, str], stored_as("stamps")] = {}
    #: The name under which an update last found it, if that is not `name`. Since format 3.
    moved_to: Annotated[str, stored_as("moved_to")] = ""
    #: Whether the user confirmed that it is gone and was not rewritten. Since format 3.
    is_archived: Annotated[bool, stored_as("is_archived")] = False
    #: As in `Source`, for a data file of a Delta table. Since format 3.
    delta_file_id: Annotated[str, stored_as("delta_file_id")] = ""
    partition_values: Annotated[
        tuple[tuple[str, str | None], ...] | None, stored_as("partition_values")
    ] = None
    #: For a removed file, a hash of `digest` and `partition_key`. Since format 3.
    partition_key_hash: Annotated[str, stored_as("place_hash")] = ""

    @property
    def location(self) -> str:
        """The name under which it was last seen."""
        return self.moved_to or str(self.name)

    @property
    def digests(self) -> set[str]:
        """The digests of the stored and of the decompressed content, where recorded."""
        return {self.digest, self.content_digest} - {""}

    def shares_path_with(self, other: TrainingFileRecord) -> bool:
        """Return whether both files were seen at one URL or, for format 1, have one name."""
        if self.url_hashes and other.url_hashes:
            return not set(self.url_hashes).isdisjoint(other.url_hashes)
        return self.name == other.name

    def merge_copy(self, copy: TrainingFileRecord) -> TrainingFileRecord:
        """Return this record with the URLs of `copy`, or with the digests that format 1 lacks."""
        record = (
            self.replace(digests_by_version=copy.digests_by_version)
            if copy.digest == self.digest
            else self
        )
        if not self.content_digest:
            return record.replace(
                content_digest=copy.content_digest,
                content_size=copy.content_size,
                label_content_digests=copy.label_content_digests,
            )
        if not self.url_hashes or self.shares_path_with(copy):
            return record
        return record.replace(url_hashes=self.url_hashes + copy.url_hashes)


class UpdateRecord(StoredRecord):
    """The changes that one fit or update made to a model."""

    id: Annotated[str, stored_as("id")]
    command: Annotated[str, stored_as("command")]
    started: Annotated[str, stored_as("started")]
    #: The numbers of labelled rows that it added and removed.
    added_count: Annotated[int, stored_as("added")]
    removed_count: Annotated[int, stored_as("removed")] = 0
    #: The values of `READING_OPTIONS` with which its files were read.
    options: Annotated[dict[str, Any], stored_as("options")] = {}
    #: Whether its files are triples with one numbering of the documents.
    has_shared_numbering: Annotated[bool, stored_as("is_joint")] = False


class Manifest(StoredRecord):
    """The content of model.json."""

    format: Annotated[int, stored_as("format")] = FORMAT_VERSION
    product: Annotated[Literal["nbdask"], stored_as("product")] = "nbdask"
    id: Annotated[str, stored_as("id")] = Field(default_factory=lambda: uuid.uuid4().hex)
    #: Every setting of the model, by the name of its option.
    options: Annotated[dict[str, Any], stored_as("options")]
    stop_words: Annotated[tuple[str, ...], stored_as("stop_words")] = ()
    #: The layout of the training triples; None for other formats.
    layout: Annotated[dict[str, Any] | None, stored_as("layout")] = None
    classes: Annotated[tuple[str, ...], stored_as("classes")] = ()
    #: The number of training documents in each class.
    sizes: Annotated[tuple[int, ...], stored_as("sizes")] = ()
    multilabel: Annotated[bool, stored_as("multilabel")] = False
    documents: Annotated[int, stored_as("documents")] = 0
    features: Annotated[int, stored_as("features")] = 0
    #: The row count of each file, by name. References are in the order of the training input.
    files: Annotated[
        dict[Annotated[str, StringConstraints(pattern=FILE_NAME_PATTERN)], int], stored_as("files")
    ] = {}
    #: The XXH3 of each file, once the model is saved.
    checksums: Annotated[dict[str, str], stored_as("checksums")] = {}
    #: The type of the references' ids ("numbers" are record indices), and the number of records.
    ids: Annotated[Literal["numbers", "integers", "text"], stored_as("ids")] = "numbers"
    records: Annotated[int, stored_as("records")] = 0
    calibration: Annotated[Calibration, stored_as("calibration")] = Calibration()
    #: The expected fraction of out-of-vocabulary tokens in new documents.
    usual_unknown: Annotated[float | None, stored_as("usual_unknown")] = None
    tuning: Annotated[dict[str, Any] | None, stored_as("tuning")] = None
    #: The training files, in the order of their rows.
    counted: Annotated[tuple[TrainingFileRecord, ...], stored_as("counted")] = ()
    #: The removed training files, which an update skips unless they are named explicitly.
    removed: Annotated[tuple[TrainingFileRecord, ...], stored_as("removed")] = ()
    batches: Annotated[tuple[UpdateRecord, ...], stored_as("batches")] = ()
    #: The directory and the id of each model that this one was made from.
    origins: Annotated[tuple[dict[str, str], ...], stored_as("origins")] = ()
    #: The number of updates and merges applied to the model.
    updates: Annotated[int, stored_as("updates")] = 0
    run: Annotated[dict[str, Any], stored_as("run")] = {}

    def check_consistency(self) -> None:
        """Raise ValueError unless this describes a complete model."""
        if self.documents <= 0:
            raise ValueError(f"documents must be > 0; got {self.documents}")
        if not 0 < len(self.classes) == len(self.sizes):
            raise ValueError(
                "classes and sizes must have the same nonzero length; "
                f"got {len(self.classes)} and {len(self.sizes)}"
            )
        if not self.multilabel and sum(self.sizes) != self.documents:
            raise ValueError(f"sizes must sum to documents={self.documents}; got {sum(self.sizes)}")
        if not select_files(self.files, "features"):
            raise ValueError("files must include a features file")
        if unmatched_names := self.checksums.keys() ^ self.files.keys():
            raise ValueError(f"only one of files and checksums lists {min(unmatched_names)}")
        if missing_keys := {"summary", "fingerprint"} - self.run.keys():
            raise ValueError(f"run lacks the key {min(missing_keys)!r}")
