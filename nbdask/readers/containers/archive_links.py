"""The links in an archive, resolved without a file system."""

import posixpath
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import fields

from nbdask.readers.sources import Source, renumber_sources

#: The limit of Linux, past which a chain of links counts as a loop.
_MAX_LINK_DEPTH = 40


def resolve_link(name: str, targets: Mapping[str, str]) -> str | None:
    """Return the path that the link `name` leads to; None if it leaves the archive or loops.

    `targets` maps the path of each symbolic link to its target as stored.
    """
    resolved: list[str] = []
    pending = name.split("/")
    link_count = 0
    while pending:
        component = pending.pop(0)
        target = targets.get("/".join([*resolved, component]))
        if target is not None:
            link_count += 1
            if posixpath.isabs(target) or link_count > _MAX_LINK_DEPTH:
                return None
            pending[:0] = target.split("/")
        elif component == "..":
            if not resolved:
                return None
            resolved.pop()
        elif component not in ("", "."):
            resolved.append(component)
    return "/".join(resolved)


def expand_link(name: str, target: str, file_names: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield (path through the link `name`, real path) for each file at or below `target`."""
    if target in file_names:
        yield name, target
        return
    prefix = f"{target}/" if target else ""
    for file_name in file_names:
        if file_name.startswith(prefix):
            yield f"{name}/{file_name.removeprefix(prefix)}", file_name


class LinkedSource(Source):
    """An archive member that is a link. It shares the scratch copy of its target."""

    @classmethod
    def from_source(cls, source: Source) -> LinkedSource:
        """Return `source` marked as a link."""
        return cls(**{field.name: getattr(source, field.name) for field in fields(source)})


def drop_redundant_links(sources: Sequence[Source]) -> list[Source]:
    """Drop each link whose file is among `sources` under another name, as in a directory."""
    if not any(isinstance(source, LinkedSource) for source in sources):
        return list(sources)
    urls = {source.url for source in sources if not isinstance(source, LinkedSource)}
    distinct = []
    for source in sources:
        if not isinstance(source, LinkedSource) or source.url not in urls:
            urls.add(source.url)
            distinct.append(source)
    return renumber_sources(distinct)
