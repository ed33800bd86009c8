"""Counting the lines of a delimited file that are neither records nor blank."""

import tracemalloc


def test_counting_rows_of_bare_separators_takes_memory_in_proportion_to_their_bytes(cli):
    records = "label,text\nham,lunch soon\nspam,win cash\n"
    cli.fit(cli.write("warm-up.csv", records))
    separator_rows = ("," * 4000 + "\n") * 2000
    path = cli.write("padded.csv", records + separator_rows + "ham,see you\n")
    tracemalloc.start()
    try:
        summary = cli.fit(path)
        peak_size = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert summary["documents"] == 3
    assert summary["skipped_lines"] == 2000
    assert peak_size < 10 * len(separator_rows)
