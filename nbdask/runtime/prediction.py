"""The passes that classify blocks, write the predictions and accumulate their metrics."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nbdask.block import Block, ReadStatistics
from nbdask.cancellation import iterate_until_cancelled
from nbdask.classifiers.base import Model
from nbdask.classifiers.scorer import SearchResult
from nbdask.evaluation.accumulator import (
    MetricsAccumulator,
    accumulate_metrics,
    find_correct_predictions,
)
from nbdask.evaluation.predictions import NUMBER_COLUMN, OptionalColumns
from nbdask.evaluation.splits import Folds
from nbdask.filesystem.files import read_bytes
from nbdask.inference.predictor import get_cached_predictor, get_cached_predictors
from nbdask.kernels.arrays import Int64Array
from nbdask.outputs.predictions import format_part_name, group_into_row_groups, open_part_writer
from nbdask.runtime.checkpoints import Checkpoints
from nbdask.runtime.dataset import Dataset

#: In bytes. The n-gram tables of a larger block do not fit in the CPU caches.
_NGRAM_BLOCK_SIZE = 8 << 20
#: A split search holds a whole partition in memory, so on average it may have only so many blocks.
_MAX_SEARCH_PARTITION_BLOCKS = 8


@dataclass(frozen=True)
class PredictionOutput:
    """The directory to which predictions are written, and their optional columns."""

    url: str
    extras: OptionalColumns
    #: The URL of the checkpoint directory, if a later run may resume this one.
    checkpoints: str | None = None


def _predict_partition(
    model: Model,
    output: PredictionOutput | None,
    partition_count: int,
    blocks: Iterable[Block],
    *search_streams: Iterable[Any],
) -> MetricsAccumulator:
    """Classify one partition. Each of `search_streams` yields a search result for each block."""
    search_results = zip(*search_streams, strict=True)
    batches = (
        batch
        for block in blocks
        for batch in get_cached_predictor(model).predict(block, next(search_results, ()))
    )
    if not output:
        return MetricsAccumulator.merge(map(accumulate_metrics, batches))
    first_batch = next(batches)
    accumulator = MetricsAccumulator()

    def iterate_tables() -> Iterator[pa.Table]:
        for batch in chain([first_batch], batches):
            accumulator.add(accumulate_metrics(batch))
            yield batch.to_table(output.extras)

    file_name = format_part_name(first_batch.block.part, partition_count)
    with open_part_writer(f"{output.url}/{file_name}") as append_table:
        classes = model.classes if output.extras.probabilities else ()
        for table in group_into_row_groups(iterate_tables(), classes):
            append_table(table)
    return accumulator


def _search_files(model: Model, file_names: Sequence[str], block: Block) -> SearchResult:
    predictor = get_cached_predictor(model)
    queries = predictor.create_queries(block)
    return predictor.scorer.search(queries, iterate_until_cancelled(file_names))


def plan_reference_searches(dataset: Dataset, model: Model) -> list[Callable[[Block], Any]]:
    """Return a function for each group of model files that a separate task should search.

    This uses the idle workers when there are few partitions. See `Algorithm.split_search`.
    """
    partition_count = len(dataset.plan.partitions)
    max_partition_size = _MAX_SEARCH_PARTITION_BLOCKS * dataset.reader_config.block_size
    if dataset.files.size > max_partition_size * partition_count:
        return []
    groups = model.spec.algorithm.split_search(model, dataset.slot_count // partition_count)
    return [partial(_search_files, model, file_names) for file_names in groups]


def repartition_for_model(dataset: Dataset, model: Model) -> Dataset:
    """Return `dataset` with the block size at which `model` predicts fastest."""
    if min_block_size := model.spec.algorithm.min_query_block_size:
        return dataset.balance_partitions(min_block_size)
    if model.spec.reading.ngrams > 1 and not dataset.has_fixed_blocks:
        return dataset.replace_reader_config(block_size=_NGRAM_BLOCK_SIZE)
    return dataset


def _list_partition_outputs(
    url: str, partition_count: int, partition_index: int, _result: object
) -> list[str]:
    return [f"{url}/{format_part_name(partition_index, partition_count)}"]


def _create_checkpoints(
    output: PredictionOutput | None, partition_count: int
) -> Checkpoints | None:
    if not (output and output.checkpoints):
        return None
    # Checkpoints are only valid for output file names of the same length.
    step_name = f"predict{len(format_part_name(0, partition_count))}"
    list_outputs = partial(_list_partition_outputs, output.url, partition_count)
    return Checkpoints(output.checkpoints, step_name, (output.url,), list_outputs)


def predict_dataset(
    dataset: Dataset, model: Model, output: PredictionOutput | None = None
) -> tuple[MetricsAccumulator, ReadStatistics]:
    """Classify all rows and accumulate metrics. With `output`, write a file for each partition."""
    while True:
        partition_count = len(dataset.plan.partitions)
        result = dataset.reduce(
            "Predicting",
            partial(_predict_partition, model, output, partition_count),
            MetricsAccumulator.merge,
            plan_reference_searches(dataset, model),
            (),
            _create_checkpoints(output, partition_count),
        )
        # The file names are padded according to the partition count, which replanning can change.
        expected_name = format_part_name(0, len(dataset.plan.partitions))
        if not output or format_part_name(0, partition_count) == expected_name:
            return result


def _merge_by_model(results: Iterable[list[MetricsAccumulator]]) -> list[MetricsAccumulator]:
    return list(map(MetricsAccumulator.merge, zip(*results, strict=True)))


def _sort_by_record_number(numbered_tables: Sequence[tuple[Int64Array, pa.Table]]) -> pa.Table:
    """Concatenate (record numbers, table) pairs into one table in input order."""
    record_numbers, tables = zip(*numbered_tables, strict=True)
    return pa.concat_tables(tables).take(np.argsort(np.concatenate(record_numbers)))


def _evaluate_partition(
    models: Sequence[Model],
    folds: Folds | None,
    output: PredictionOutput | None,
    partition_count: int,
    blocks: Iterable[Block],
) -> list[MetricsAccumulator]:
    """Run `evaluate_models` on one partition."""
    accumulators = [MetricsAccumulator() for _ in models]
    append_table = None
    with ExitStack() as stack:
        for block in blocks:
            numbered_tables = []
            for index, predictor in enumerate(get_cached_predictors(models)):
                test_block = block
                if folds:
                    test_block = folds.select_test_rows(index, block).drop_unused_features()
                for batch in predictor.predict(test_block):
                    accumulators[index].add(accumulate_metrics(batch))
                    if output:
                        numbered_tables.append((batch.block.numbers, batch.to_table(output.extras)))
            if output:
                url = f"{output.url}/{format_part_name(block.part, partition_count)}"
                append_table = append_table or stack.enter_context(open_part_writer(url))
                append_table(_sort_by_record_number(numbered_tables))
    return accumulators


def evaluate_models(
    dataset: Dataset,
    models: Sequence[Model],
    folds: Folds | None = None,
    output: PredictionOutput | None = None,
) -> tuple[list[MetricsAccumulator], ReadStatistics]:
    """Evaluate every model in one pass: on all rows or, with `folds`, model i on fold i."""
    evaluate = partial(_evaluate_partition, models, folds, output, len(dataset.plan.partitions))
    return dataset.reduce("Predicting", evaluate, _merge_by_model)


def _interleave_partition(fold_urls: Sequence[str], output_url: str, file_name: str) -> None:
    tables = [pq.read_table(pa.BufferReader(read_bytes(f"{url}/{file_name}"))) for url in fold_urls]
    numbered_tables = [
        (table[NUMBER_COLUMN].to_numpy(), table.drop_columns(NUMBER_COLUMN)) for table in tables
    ]
    with open_part_writer(f"{output_url}/{file_name}") as append_table:
        append_table(_sort_by_record_number(numbered_tables))


def interleave_fold_predictions(
    dataset: Dataset, fold_urls: Sequence[str], output_url: str
) -> None:
    """Merge the folds' predictions, which have a record number column, back into input order."""
    partition_count = len(dataset.plan.partitions)
    file_names = [format_part_name(index, partition_count) for index in range(partition_count)]
    dataset.map_tasks(partial(_interleave_partition, fold_urls, output_url), file_names, "Joining")


#: The metrics of each model, and a matrix whose element (i, j) is the number of rows that model i
#: classified correctly and model j did not.
Comparison = tuple[list[MetricsAccumulator], Int64Array]


def _compare_on_partition(
    models: Sequence[Model], stream_indices: Sequence[int], *streams: Iterable[Block]
) -> Comparison:
    """Compare `models` on one partition. Model i reads `streams[stream_indices[i]]`."""
    accumulators = [MetricsAccumulator() for _ in models]
    correct_chunks = [[np.empty(0, np.int64)] for _ in models]
    for stream_index, stream in enumerate(streams):
        for block in stream:
            for index, predictor in enumerate(get_cached_predictors(models)):
                if stream_indices[index] != stream_index:
                    continue
                for batch in predictor.predict(block):
                    accumulators[index].add(accumulate_metrics(batch))
                    _, is_correct = find_correct_predictions(batch)
                    correct_chunks[index].append(batch.block.numbers[is_correct])
    correct_records = [np.concatenate(chunks) for chunks in correct_chunks]
    win_counts = [
        [np.sum(~np.isin(records, other_records)) for other_records in correct_records]
        for records in correct_records
    ]
    return accumulators, np.array(win_counts)


def _merge_comparisons(comparisons: Iterable[Comparison]) -> Comparison:
    accumulators, win_counts = zip(*comparisons, strict=True)
    return _merge_by_model(accumulators), np.sum(win_counts, axis=0)


def compare_models(
    datasets: Sequence[Dataset], models: Sequence[Model]
) -> tuple[Comparison, ReadStatistics]:
    """Compare `models` in one pass. `datasets[i]` is the same input, as `models[i]` reads it.

    A task reads its partition once for each distinct read spec.
    """
    read_specs = [dataset.reader_config.spec for dataset in datasets]
    first_indices = [read_specs.index(read_spec) for read_spec in read_specs]
    distinct_indices = sorted(set(first_indices))
    stream_indices = [distinct_indices.index(index) for index in first_indices]
    compare = partial(_compare_on_partition, models, stream_indices)
    other_datasets = [datasets[index] for index in distinct_indices[1:]]
    return datasets[0].reduce("Predicting", compare, _merge_comparisons, (), other_datasets)
