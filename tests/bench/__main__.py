"""Time nbdask through each interface beside its peers, and print Markdown tables."""

import argparse
import os
import subprocess
import sys

from dask.utils import parse_bytes

from tests.bench.cases import CASES
from tests.bench.inputs import Inputs
from tests.bench.timing import measure_case

INTERFACES = ("command", "python", "cluster")
HEADER = """
| Job | Command | Python | Cluster | Peer | Its cost | Ratio | Our result | Its result |
|---|--:|--:|--:|---|--:|--:|--:|--:|"""


def format_cost(measurement):
    """Return "seconds (GB)", or nothing for an interface that was not measured."""
    if not measurement:
        return ""
    decimal_count = 2 if measurement.seconds < 10 else 1
    return f"{measurement.seconds:.{decimal_count}f} ({measurement.peak_bytes / 1e9:.1f})"


def build_table_rows(title, by_interface, peers):
    """Yield a row for each peer, the fastest first. The ratio is its time over the command's."""
    baseline = by_interface["command"]
    job_cells = [title, *(format_cost(by_interface.get(name)) for name in INTERFACES)]
    ranked = sorted(peers, key=lambda name: (name.startswith("our"), peers[name].seconds))
    # These two do the same work, so only the faster is shown.
    for slower in [name for name in ranked if name in ("Polars", "DuckDB")][1:]:
        ranked.remove(slower)
    if not ranked:
        yield [*job_cells, "", "", "", baseline.result, ""]
    for index, name in enumerate(ranked):
        peer = peers[name]
        peer_cells = [name, format_cost(peer), f"{peer.seconds / baseline.seconds:.2f}"]
        if index == 0:
            yield [*job_cells, *peer_cells, baseline.result, peer.result]
        else:
            yield [*[""] * len(job_cells), *peer_cells, "", peer.result]


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    as_path = {"type": os.path.abspath}
    add = parser.add_argument
    add("--text", nargs="+", help="files of label TAB text to grow text from", **as_path)
    add("--chinese", nargs="+", help="the same, in Chinese", **as_path)
    add("--small", help="a small file of label TAB text, used as it is", **as_path)
    add("--tune", nargs=2, metavar=("TRAIN", "TEST"), help="used as they are", **as_path)
    add("--triples", nargs=2, metavar=("WORDS", "CATS"), help="to grow triples from", **as_path)
    add("--test-triples", nargs=2, metavar=("WORDS", "CATS"), help="for queries", **as_path)
    add("--work", default="output/bench", help="where inputs are built and kept")
    add("--sizes", nargs="+", default=["1GB", "10MB"], help="what '1 GB' stands for in each table")
    add("--only", nargs="+", choices=CASES, default=list(CASES), metavar="CASE")
    add("--also", nargs="*", choices=INTERFACES[1:], default=INTERFACES[1:], help="interfaces")
    add("--workers", type=int, default=2, help="in the cluster, each with one thread")
    add("--no-peers", action="store_true", help="time nbdask alone")
    add("--repeats", type=int, default=3)
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    for size in arguments.sizes:
        inputs = Inputs(arguments, parse_bytes(size))
        print(HEADER)
        for name in arguments.only:
            title, build_case, is_scalable = CASES[name]
            if not is_scalable and size != arguments.sizes[0]:
                continue
            try:
                measurements = measure_case(build_case(inputs), inputs, arguments)
            except (LookupError, subprocess.CalledProcessError) as error:
                stderr_tail = getattr(error, "stderr", "")[-300:]
                print(f"Skipped {name}: {error}", stderr_tail, file=sys.stderr)
                continue
            for row in build_table_rows(inputs.format_title(title), *measurements):
                print(f"| {' | '.join(map(str, row))} |", flush=True)


main()
