"""An approximate set of the training words, stored as truncated hashes instead of strings."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from nbdask.kernels.arrays import Array, BoolArray
from nbdask.kernels.shards import HashSet, hash_names

#: There are 2 ** this times as many possible hashes as words, up to the 32 bits of a hash.
_SPARE_BITS = 12


@dataclass(frozen=True)
class SeenWords:
    """A set without false negatives, and with a false positive rate of about 1 in 5,000."""

    #: Sorted, and without their lowest `shift` bits.
    hashes: Array
    shift: int

    @classmethod
    def from_hashes(cls, hashes: Array) -> SeenWords:
        """Build the set from the `hash_names` of the words, in any order."""
        shift = max(32 - _SPARE_BITS - len(hashes).bit_length(), 0)
        return cls(np.sort(hashes >> np.uint32(shift)), shift)

    @cached_property
    def _hash_set(self) -> HashSet:
        return HashSet(self.hashes, 32 - self.shift)

    def contains(self, words: pa.Array) -> BoolArray:
        """Return whether each of `words` is in the set."""
        return self._hash_set.contains(hash_names(words) >> np.uint32(self.shift))
