"""Read rejected rows as the manual tells users to."""

import json

from tests.support.running import read_directory_tree


def read_rejected_rows(root, output_name):
    """Return the rejected rows of the output `root/output_name`, on disk or on an object store."""
    on_disk = "://" not in str(root)
    prefix = f"/{output_name}.rejected.jsonl" if on_disk else f"/{output_name}/.nbdask-rejected"
    (content,) = (
        content for name, content in read_directory_tree(root).items() if name.startswith(prefix)
    )
    lines = content.split(b"\n")
    return [json.loads(line) for line in lines if line.startswith(b'{"rejected_by"')]
