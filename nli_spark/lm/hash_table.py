"""The hash table of all compiled loops here. It numbers 64-bit keys, with linear probing.

A table is two arrays: `keys` lists the keys by their numbers, and `slots` holds those numbers. It numbers
a shard's contexts in under half the time of `pandas.factorize` or Arrow's `dictionary_encode`.

The compiled loops index with unsigned numbers, which spares Numba its test for negative ones.
"""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

Keys = NDArray[np.int64]
Slots = NDArray[np.int32]

ABSENT = -1
_MIXER = 0x2545F4914F6CDD1D


@njit(cache=True, nogil=True)
def slots_of(keys: Keys, capacity: int) -> Slots:
    """The slots of some distinct keys: a power of two, of which `capacity` keys in all fill at most half."""
    slots = np.full(1 << math.ceil(math.log2(max(2 * capacity, 2))), ABSENT, np.int32)
    for number in range(len(keys)):
        slots[find_slot(slots, keys, keys[number])] = number
    return slots


@njit(cache=True, inline="always")
def find_slot(slots: Slots, keys: Keys, key: int) -> np.uint64:
    """The slot that holds the key's number, or else the ABSENT one where it belongs."""
    last = np.uint64(len(slots) - 1)
    slot = np.uint64((key ^ (key >> 29)) * _MIXER >> 32) & last
    while slots[slot] != ABSENT and keys[np.uint64(slots[slot])] != key:
        slot = (slot + np.uint64(1)) & last
    return slot


@njit(cache=True, inline="always")
def pair_key(first: int, second: int) -> int:
    """One key for two numbers of 32 bits."""
    return np.int64(first) << 32 | np.int64(second)  # type: ignore[return-value]
