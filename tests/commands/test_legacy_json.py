"""`update` recognises a JSON table that 0.2.0 counted from a copy with other bytes."""

from tests.support.running import read_stored_counts, run_and_parse_json

TABLE = '{"label":{"7":1e3,"8":"b"},"text":{"7":"late","8":"parcel"}}'
#: A model that counted this file stores the digest that 0.2.0 stored for the table.
LEGACY_COPY = '{"label": 1000.0, "text": "late"}\n{"label": "b", "text": "parcel"}\n'


def test_a_table_is_not_counted_twice_and_can_be_removed(cli):
    base = cli.write("base.tsv", "label\ttext\na\twrong\nb\tinvoice\n")
    expected = cli.counts(base)
    cli.fit(base, cli.write("copy.jsonl", LEGACY_COPY))
    table = cli.write("t.json", TABLE)
    assert run_and_parse_json("update", table, "--model", cli.model)["added"] == 0
    assert run_and_parse_json("update", "--remove", table, "--model", cli.model)["removed"] == 2
    assert read_stored_counts(cli.model) == expected
