"""Resolve a job's input paths to the files that it reads, and record each file that it skips."""

import logging
import posixpath
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from nbdask.errors import InputError
from nbdask.filesystem.listing import Listing, get_natural_sort_key, list_files
from nbdask.filesystem.paths import canonicalize_url, redact_credentials
from nbdask.name_lists import format_names
from nbdask.outputs.filtered import is_filtered
from nbdask.outputs.generated_files import find_other_generated_files, find_prediction_files
from nbdask.pipeline.context import Job
from nbdask.readers.commit_logs.detection import DELTA, LOG_DIRECTORIES, get_kind_of_member
from nbdask.readers.commit_logs.snapshots import SnapshotResolver
from nbdask.readers.containers.archive_links import drop_redundant_links
from nbdask.readers.containers.conversion import convert_tables, unpack_archives
from nbdask.readers.file_names import check_finished, is_hidden, is_marker, is_readme, is_tool_file
from nbdask.readers.registry import assign_formats
from nbdask.readers.sources import (
    Files,
    Source,
    drop_duplicate_links,
    find_sources,
    make_sources,
    renumber_sources,
)


def find_files(
    job: Job, inputs: Sequence[str], labels: Sequence[str], word_ids: bool = False
) -> Files:
    """Return the data and label files; `word_ids` says that their model has such features."""
    return FileFinder(job, job.options.format == "folders").find_files(inputs, labels, word_ids)


@dataclass
class FileFinder:
    """Applies one set of rules to the files of directories, globs and archives."""

    job: Job
    #: Whether each file is one document, so that empty files and names such as `_other` are data.
    reads_documents: bool = False
    #: For `--remove`: selects among the listed files of a table, in place of its commit log.
    is_counted: Callable[[Source], bool] | None = None
    #: One for each input so far.
    listings: list[Listing] = field(default_factory=list)
    resolver: SnapshotResolver = field(default_factory=SnapshotResolver)

    def find_files(self, inputs: Sequence[str], labels: Sequence[str], word_ids: bool) -> Files:
        """Return the data and label files, with a format assigned to each."""
        already_skipped = set(self.job.skipped_files)
        label_sources = FileFinder(self.job).list_sources(labels)
        if labels and not label_sources:
            raise InputError(
                f"{redact_credentials(labels[0])} is empty. Give a label for each document."
            )
        if inputs[0] in self.job.in_memory:
            sources = self._write_in_memory_data(inputs[0])
        else:
            sources = self.list_sources(inputs)
        if label_urls := {source.canonical_url for source in label_sources}:
            sources = renumber_sources(
                source for source in sources if source.canonical_url not in label_urls
            )
        sources = self.unpack(sources)
        self.job.sources += label_sources
        if not sources:
            raise self._make_no_data_error(inputs[0])
        files = assign_formats(Files(sources, label_sources), self.job.options.format, word_ids)
        self._record_dropped(sources, files.data)
        if names := sorted(self.job.skipped_files - already_skipped):
            logging.getLogger("nbdask").warning("Not read as data: %s.", format_names(names))
        return files

    def list_sources(self, inputs: Sequence[str]) -> list[Source]:
        """Return the files of these inputs, in order and once each. Archives stay packed."""
        sources = [source for url in inputs for source in self._list_input(url, len(inputs) > 1)]
        unique_sources = drop_duplicate_links(sources, per_directory=self.reads_documents)
        self._record_dropped(sources, unique_sources)
        return renumber_sources(unique_sources)

    def unpack(self, sources: list[Source]) -> list[Source]:
        """Replace archives by their members and workbooks by tables, and drop READMEs."""
        job = self.job
        job.sources += sources

        def make_scratch() -> str:
            return job.create_scratch_store().url

        members = unpack_archives(sources, make_scratch)
        data = [
            source for source in members if not source.inner_path or self._accept_member(source)
        ]
        if not self.reads_documents:
            # An input that is nothing but a README is meant to be read.
            tables = [source for source in data if not is_readme(_get_base_name(source))] or data
            tables = drop_redundant_links(tables)
            self._record_dropped(data, tables)
            data = tables
        if len(data) < len(members):
            data = renumber_sources(data)
        if job.options.format:
            return data
        converted = convert_tables(data, make_scratch, job.options.sheet)
        self._record_dropped(data, converted)
        return converted

    def _is_excluded(self, name: str) -> bool:
        return is_tool_file(name) if self.reads_documents else is_hidden(name)

    def _write_in_memory_data(self, name: str) -> list[Source]:
        directory = self.job.create_scratch_store().url
        self.job.in_memory[name](self.job, directory)
        run_id = posixpath.basename(directory)
        return [
            replace(source, alias=f"{name} {run_id} part {source.index}")
            for source in find_sources([directory])
        ]

    def _list_input(self, input_url: str, has_sibling_inputs: bool) -> list[Source]:
        """Return the data files of one input. For a table, its commit log selects them."""
        encoding = self.job.options.encoding
        listing = list_files(input_url, self._is_excluded, LOG_DIRECTORIES)
        self.listings.append(listing)
        locator = self.resolver.make_locator(listing)
        if self.is_counted:
            sources = [
                source
                for source in make_sources(listing, encoding, has_sibling_inputs)
                if source.is_named or not locator.get_kind(source.path) or self.is_counted(source)
            ]
            listing.check_not_empty()
            return self._drop_non_data(listing, sources, has_sibling_inputs)

        plain_listing, table_sources = self.resolver.resolve(locator, encoding, has_sibling_inputs)
        root_name = posixpath.basename(listing.root)
        if has_sibling_inputs and not locator.locate(listing.root):
            # A shell expands dir/* to dir/_temporary as well.
            check_finished(root_name, redact_credentials(input_url), is_named=True)
        for path in plain_listing.excluded_paths:
            name = redact_credentials(listing.get_url(path))
            check_finished(posixpath.basename(path), name)
            self._record_skipped(name, posixpath.basename(path))
        if DELTA not in locator.kind_by_root.values():
            listing.check_not_empty()
        sources = make_sources(plain_listing, encoding, has_sibling_inputs)
        sources = self._drop_non_data(listing, sources, has_sibling_inputs)
        if table_sources:
            return sorted(
                sources + table_sources, key=lambda source: get_natural_sort_key(source.path)
            )
        return sources

    def _drop_non_data(
        self, listing: Listing, sources: list[Source], has_sibling_inputs: bool
    ) -> list[Source]:
        """Drop nbdask's outputs, markers and empty tables, and refuse unfinished files."""
        generated_urls = set() if listing.is_file else self._find_generated_files(listing, sources)
        data = []
        for source in sources:
            name = _get_base_name(source)
            if source.url in generated_urls or (has_sibling_inputs and is_marker(name)):
                continue
            if not source.is_named:
                check_finished(name, source)
            if source.size or self.reads_documents:
                data.append(source)
            else:
                self._record_skipped(str(source), name)
        return data

    def _find_generated_files(self, listing: Listing, sources: Sequence[Source]) -> set[str]:
        """Return the URLs of nbdask's outputs, except predictions that are the whole input.

        The outputs of other runs are recorded as skipped.
        """
        options = self.job.options
        urls = [source.url for source in sources]
        root_url = listing.get_url(listing.root)
        generated_urls = find_other_generated_files(urls)
        predictions = find_prediction_files(urls)
        directories = {
            name for url in predictions for name in url[len(root_url) :].split("/")[1:-1]
        }
        if len(predictions | generated_urls) < len(urls) or not all(
            "=" in name for name in directories
        ):
            generated_urls |= predictions

        # Filtered records are input, except to the run that replaces them.
        outputs = [options.out, options.dropped] if self.job.command == "filter" else []
        replaced_prefixes = tuple(
            f"{canonicalize_url(url)}/"
            for url in outputs
            if url and canonicalize_url(url) != canonicalize_url(root_url) and is_filtered(url)
        )
        run_prefixes = tuple(
            f"{canonicalize_url(url)}/" for url in (options.model, options.out) if url
        )
        report_url = options.report and canonicalize_url(options.report)
        for source in sources:
            if source.canonical_url == report_url or source.canonical_url.startswith(
                replaced_prefixes
            ):
                generated_urls.add(source.url)
            elif source.url in generated_urls and not source.canonical_url.startswith(run_prefixes):
                self.job.skipped_files.add(str(source))
        return generated_urls

    def _accept_member(self, member: Source) -> bool:
        """Return whether an archive member is data, by the rules for a file in a directory."""
        if log_type := get_kind_of_member(member.inner_path):
            if log_type is not DELTA:
                raise log_type.make_error(member)
            raise InputError(
                f"{member} is part of a Delta table, which cannot be read inside an archive. "
                "Unpack the archive, and give the table's directory."
            )
        names = member.inner_path.split("/")
        for name in names:
            if self._is_excluded(name):
                check_finished(name, member)
                self._record_skipped(str(member), name)
                return False
        check_finished(names[-1], member)
        if member.size or self.reads_documents:
            return True
        self._record_skipped(str(member), names[-1])
        return False

    def _record_skipped(self, display_name: str, base_name: str) -> None:
        if not is_marker(base_name):
            self.job.skipped_files.add(display_name)

    def _record_dropped(self, sources: Sequence[Source], kept: Sequence[Source]) -> None:
        if len(kept) < len(sources):
            self.job.skipped_files |= _get_names(sources) - _get_names(kept)

    def _make_no_data_error(self, input_url: str) -> InputError:
        name = redact_credentials(input_url)
        if self.resolver.snapshots:
            snapshot = next(iter(self.resolver.snapshots.values()))
            return InputError(
                f"{name} holds no data: it has no file of version {snapshot.version}, the current "
                f"snapshot, of the Delta table {snapshot.name}. Give a part of the table that has "
                "rows, or move other files out of its directory."
            )
        return InputError(f"{name} holds no data. Check the path and the file.")


def _get_base_name(source: Source) -> str:
    return (source.inner_path or source.path).rpartition("/")[2]


def _get_names(sources: Iterable[Source]) -> set[str]:
    return set(map(str, sources))
