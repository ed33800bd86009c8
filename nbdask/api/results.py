"""The result that a job function returns."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
lazy import pandas as pd

from nbdask.errors import OptionError
from nbdask.evaluation.splits import select_holdout_rows
from nbdask.filesystem.errors import translate_job_errors
from nbdask.filesystem.files import read_bytes
from nbdask.filesystem.paths import resolve_url
from nbdask.report.sections import build_sections
from nbdask.report.terminal import render_sections
from nbdask.results import Json, Summary
lazy from nbdask.report.page import render_tables
lazy from nbdask.runtime.alignment import concatenate_indexes


class Result(Mapping[str, Any]):
    """The fields that `--json` prints, by key or as attributes. Its repr is the command's output.

    Examples
    --------
    >>> result = nbdask.fit(["red round", "yellow long"], labels=["apple", "banana"])
    >>> result.documents, result["features"]
    (2, 4)
    """

    documents: int
    rejected: int
    features: int
    classes: list[str]
    seconds: float

    def __init__(
        self,
        summary: Summary,
        keep_alive: object = None,
        indexes: list[Any] | None = None,
        seed: int = 0,
        extra_fields: Json | None = None,
    ) -> None:
        """Wrap `summary`.

        `keep_alive` owns the job's temporary directories. `indexes` has the pandas index of each
        input partition, and `seed` is the one that selected the holdout rows.
        """
        self._summary = summary
        self._values = summary.as_json() | (extra_fields or {})
        self._keep_alive = keep_alive
        self._indexes = indexes
        self._seed = seed

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._values:
            raise AttributeError(f"This result has no {name!r}")
        return self._values[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._values]

    def __repr__(self) -> str:
        return render_sections(build_sections(self._summary))

    def _repr_html_(self) -> str:
        return render_tables(self._summary)

    @property
    def metrics(self) -> dict[str, Any] | None:
        """The classification metrics, or None if the input had no labels."""
        return self._values.get("metrics")

    @property
    def accuracy(self) -> float | None:
        """The accuracy, or None if the input had no labels."""
        return self.metrics["accuracy"] if self.metrics else None

    def to_arrow(self) -> pa.Table:
        """Read all predictions into an Arrow table."""
        if not self.get("out"):
            raise OptionError("This job wrote no predictions.")
        fs, path = resolve_url(self["out"])
        with translate_job_errors():
            return pq.read_table(path, filesystem=fs, partitioning=None)

    def _compute_prediction_mask(self, row_counts: list[int]) -> np.ndarray:
        """Return the mask of the input rows with a prediction, given each file's row count."""
        offsets = np.cumsum([0, *row_counts])
        mask = np.ones(offsets[-1], bool)
        if "holdout" in self:
            mask = select_holdout_rows(np.arange(offsets[-1]), self["holdout"], self._seed)
        if "rejected_file" in self:
            for rejection in map(json.loads, read_bytes(self["rejected_file"]).splitlines()):
                file_index = int(rejection["file"].rpartition(" ")[2])
                mask[offsets[file_index] + rejection["line"] - 1] = False
        return mask

    def to_pandas(self) -> Any:
        """Read all predictions into a DataFrame, with the input's pandas index if it had one."""
        table = self.to_arrow()
        frame = table.to_pandas()
        for name, column in zip(table.column_names, table.columns, strict=True):
            # As floats, which is Arrow's default with nulls, large ids would be rounded.
            if pa.types.is_integer(column.type) and column.null_count:
                frame[name] = column.to_pandas(types_mapper=pd.ArrowDtype).convert_dtypes()
        if self._indexes is None:
            return frame
        row_counts = [len(index) for index in self._indexes if len(index)]
        is_predicted = self._compute_prediction_mask(row_counts)
        return frame.set_axis(concatenate_indexes(self._indexes)[is_predicted])
