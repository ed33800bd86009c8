"""The pinned models of earlier releases, and a way to edit a manifest."""

import json
from pathlib import Path

from nbdask.model.manifest_file import compute_manifest_checksum

#: Each was saved by the release of its format, with its predictions then. Never regenerate them.
SAVED = sorted((Path(__file__).parents[1] / "fixtures/models").glob("format-*/*/"))


def edit_manifest(cli, **changes):
    path = cli.model / "model.json"
    content = json.loads(path.read_text()) | changes
    path.write_text(json.dumps(content | {"checksum": compute_manifest_checksum(content)}))
