"""Models of 0.2.0 identify a JSON table by the digest of the copy that 0.2.0 made."""

import pytest

from nbdask.readers.json.legacy_tables import convert_legacy_table
from nbdask.readers.json.tables import convert_json_table
from nbdask.readers.sources import find_sources

#: By document, the copy that 0.2.0 made.
LEGACY_COPIES = {
    '{"label":{"7":1e3,"8":"b"},"text":{"7":"x","8":"y"}}': (
        b'{"label": 1000.0, "text": "x"}\n{"label": "b", "text": "y"}\n'
    ),
    '[[1.0,"x"],[2.50,null]]': b"1,x\r\n2.5,\r\n",
    '{"rows":[{"text":"x"}]}': b'{"rows": {"text": "x"}}\n',
    '{"columns":["text"],"index":[3],"data":[["x"]]}': b'{"text": "x"}\n',
}


@pytest.mark.parametrize("document", LEGACY_COPIES)
def test_the_legacy_copy_has_the_bytes_of_the_release(cli, document):
    (source,) = find_sources([str(cli.write("t.json", document))])
    assert convert_legacy_table(source) == LEGACY_COPIES[document]


def test_the_copy_of_a_table_with_a_default_index_is_unchanged(cli):
    path = cli.write("t.json", '{"label":{"0":"é","1":2},"text":{"0":"x","1":null}}')
    ((name, stream),) = convert_json_table(find_sources([str(path)])[0])
    assert name == "table.jsonl"
    assert stream.read() == b'{"label": "\\u00e9", "text": "x"}\n{"label": 2, "text": null}\n'
