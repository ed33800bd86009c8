"""Groups consecutive items into packs of bounded total size."""

from collections.abc import Callable, Iterable


def pack_by_size[Item](
    items: Iterable[Item], get_size: Callable[[Item], int], capacity: int
) -> list[list[Item]]:
    """Group `items`, in order, into packs whose sizes sum to at most `capacity` (next fit).

    An item that is larger than `capacity` gets a pack to itself.
    """
    packs: list[list[Item]] = []
    remaining_capacity = 0
    for item in items:
        size = get_size(item)
        if not packs or size > remaining_capacity:
            packs.append([])
            remaining_capacity = capacity
        packs[-1].append(item)
        remaining_capacity -= size
    return packs
