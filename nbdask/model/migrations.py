"""Upgrades of a parsed model.json, one format at a time. Only this module knows the old formats.

Each step takes and returns plain JSON, and spells out the keys and values of its formats, so that
no later change to a default or a name can alter it. A new setting gets the value here that keeps
an old model's behaviour.
"""

import re
from collections.abc import Callable
from typing import Any

from nbdask.block import canonicalize_label

Json = dict[str, Any]

#: A manifest of format 1 lists only the settings that were given. These were the defaults.
_FORMAT_1_DEFAULTS: Json = {
    **dict.fromkeys(("id", "label_separator", "category", "triples", "first_id")),
    **dict.fromkeys(("token_pattern", "min_chi2", "max_features")),
    **dict.fromkeys(("text", "names", "categorical", "numeric", "joint"), ()),
    "label": "label",
    "bins": {},
    "case_sensitive": False,
    "ngrams": 1,
    "min_df": 1,
    "weighting": "counts",
    "classifier": "multinomial",
}
_FORMAT_1_BAYES_DEFAULTS: Json = {"alpha": 1.0, "priors": "data"}
_FORMAT_1_KNN_DEFAULTS: Json = {"metric": "cosine", "neighbors": 3, "votes": "uniform"}
_FORMAT_1_READING_OPTIONS = (
    *("format", "separator", "quotes", "encoding", "max_rejected"),
    *("label", "text", "id", "names", "triples", "first_id"),
)
_BRACKETED = re.compile(r"\[.*\]|\{.*\}|c?\(.*\)", re.DOTALL)


def _migrate_format_1(manifest: Json) -> Json:
    """Fill in the default settings, and the batch and file sizes of the last run."""
    stored_options = manifest["options"]
    is_knn = stored_options.get("classifier") == "knn"
    defaults = _FORMAT_1_DEFAULTS | (_FORMAT_1_KNN_DEFAULTS if is_knn else _FORMAT_1_BAYES_DEFAULTS)
    layout = manifest["layout"]
    classes = manifest["classes"]
    options = {name: stored_options.get(name, default) for name, default in defaults.items()} | {
        "symbols": False,
        "label_form": "text",
        "named_labels": False,
        "loose_labels": len(set(map(canonicalize_label, classes))) == len(classes),
        "word_ids": bool(layout),
    }

    run = manifest["run"]
    run_options = run.get("options", {})
    batch = {
        "id": manifest["id"],
        "command": run["command"],
        "started": run["started"],
        "added": run["summary"].get("added", manifest["documents"]),
        "options": {
            name: run_options[name] for name in _FORMAT_1_READING_OPTIONS if name in run_options
        },
        "is_joint": bool(layout and not layout.get("separate")),
    }
    sizes = {file["name"]: file["bytes"] for file in run["inputs"]}
    # The inputs of an update may include files that an earlier run counted.
    batch_files = () if run["summary"].get("already_counted") else sizes
    counted = [
        file
        | {"size": sizes.get(file["name"], 0)}
        | {"batch": batch["id"] if file["name"] in batch_files else ""}
        for file in manifest["counted"]
    ]
    return manifest | {"options": options, "counted": counted, "batches": [batch]}


def _migrate_format_2(manifest: Json) -> Json:
    """Keep the model's rules for spellings, and keep whole any classes that look like lists."""
    options = manifest["options"] | {"legacy_spellings": True, "single_label_lists": False}
    has_list_like_class = any(
        _BRACKETED.fullmatch(name) or (options["word_ids"] and "," in name)
        for name in manifest["classes"]
    )
    if has_list_like_class and not manifest["multilabel"]:
        options["label_separator"] = ""
    return manifest | {"options": options}


#: Maps each format version to the migration to the next version.
_MIGRATIONS: dict[int, Callable[[Json], Json]] = {1: _migrate_format_1, 2: _migrate_format_2}
FORMAT_VERSION = len(_MIGRATIONS) + 1


def migrate_manifest(manifest: Json) -> Json:
    """Return `manifest` with the keys of the current format. Its `format` stays as stored."""
    for version in range(manifest["format"], FORMAT_VERSION):
        manifest = _MIGRATIONS[version](manifest)
    return manifest
