"""The triples format, and the plan for all of its input files.

Several files either share one numbering of documents, or each number their own from the first id.
This module decides which; `partitioning` then plans each numbering.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from nbdask.errors import InputError, OptionError
from nbdask.readers.planning import MapFunction, Plan, Planner, ReaderConfig, map_serially
from nbdask.readers.sources import Files, Format
from nbdask.readers.triples.files import open_triples_file
from nbdask.readers.triples.label_files import LabelIndex, LabelRange, index_label_files
from nbdask.readers.triples.partition import TriplesPartition, verify_plan
from nbdask.readers.triples.partitioning import create_partitions
from nbdask.readers.triples.shared_numbering import SharedNumbering
from nbdask.readers.triples.unlabelled import has_separate_numberings


def _list_separate_numberings(
    combined: SharedNumbering, ranges_by_file: Sequence[list[LabelRange]], map_tasks: MapFunction
) -> list[SharedNumbering]:
    """Return a numbering for each file, or [] if the files cannot be numbered separately."""
    if len(combined.files) < 2:
        return []
    if not combined.labels:
        if not has_separate_numberings(combined, map_tasks):
            return []
        return [replace(combined, files=(file,)) for file in combined.files]
    if len(combined.files) != len(ranges_by_file):
        return []
    return [
        replace(combined, files=(file,), labels=LabelIndex.from_ranges(ranges))
        for file, ranges in zip(combined.files, ranges_by_file, strict=True)
    ]


def _try_create_partitions(
    assume_sorted: bool, numbering: SharedNumbering
) -> list[TriplesPartition] | InputError:
    """Plan `numbering` inside one task, returning any `InputError` instead of raising it."""
    try:
        return create_partitions(numbering, assume_sorted, map_serially)
    except InputError as error:
        return error


def _partition_numberings(
    combined: SharedNumbering, ranges_by_file: Sequence[list[LabelRange]], planner: Planner
) -> list[list[TriplesPartition]]:
    """Return the partitions of each numbering: one for each file if possible, else `combined`.

    With as many label files as files of triples, each pair is tried on its own first. If a pair
    does not match, the labels may still match the concatenation of all files. If they do not
    either, the pair's error is raised, as it is more specific.
    """
    numberings = _list_separate_numberings(combined, ranges_by_file, planner.map_tasks)
    errors = []
    if numberings:
        results = planner.map_tasks(partial(_try_create_partitions, planner.may_assume), numberings)
        errors = [result for result in results if isinstance(result, InputError)]
        if not errors:
            return results
        if not combined.labels:
            raise errors[0]
    try:
        return [create_partitions(combined, planner.may_assume, planner.map_tasks)]
    except InputError as error:
        raise (errors[0] if errors else error) from None


def _concatenate_partitions(groups: list[list[TriplesPartition]]) -> list[TriplesPartition]:
    """Give the partitions of all numberings consecutive indices and record numbers."""
    partitions: list[TriplesPartition] = []
    document_offset = 0
    for group in groups:
        partitions += [
            replace(partition, document_offset=document_offset, index=index)
            for index, partition in enumerate(group, len(partitions))
        ]
        document_offset += group[0].total_document_count
    return partitions


def _create_plan(files: Files, reader_config: ReaderConfig, planner: Planner) -> Plan:
    """Open the files, index the labels, and partition the documents."""
    scratch_url = planner.get_scratch_url()
    triples_files = tuple(planner.map_tasks(partial(open_triples_file, scratch_url), files.data))
    ranges_by_file = index_label_files(files.labels, reader_config, scratch_url, planner.map_tasks)
    labels = None
    if files.labels:
        labels = LabelIndex.from_ranges([entry for ranges in ranges_by_file for entry in ranges])
    combined = SharedNumbering(triples_files, labels, reader_config, scratch_url)
    groups = _partition_numberings(combined, ranges_by_file, planner)
    partitions = _concatenate_partitions(groups)

    # Models store these keys. "grouped" means that the input was sorted by document, and
    # "separate" that each file had its own numbering.
    layout = {
        "order": partitions[0].layout.order,
        "first_id": partitions[0].layout.first_id,
        "grouped": bool(partitions[0].byte_ranges),
        "separate": len(groups) > 1,
    }
    sources = [file.source for file in triples_files]
    sources += [ranges[0].file.source for ranges in ranges_by_file if ranges]
    digests = tuple((source.canonical_url, source.content) for source in sources if source.content)
    multilabel = labels.has_label_lists(reader_config.spec) if labels else None
    return Plan(partitions, multilabel, "integers", layout, verify_plan, digests)


class Triples(Format):
    """Lines of three integers: a word id, a document id and a count, in some order."""

    word_ids = True
    is_text = True

    def plan(self, files: Files, reader_config: ReaderConfig, planner: Planner) -> Plan:
        read_spec = reader_config.spec
        if reader_config.training and not files.labels:
            raise OptionError("Triples need their label file here. Give it with --labels.")
        if reader_config.keep or read_spec.categorical_groups or read_spec.numeric:
            raise OptionError(
                "Triples have no columns, so the options that name columns do not apply."
            )
        return _create_plan(files, reader_config, planner)
