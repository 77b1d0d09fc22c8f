"""The hash table of all compiled loops here. It numbers 64-bit keys, with linear probing.

A table is two arrays: `keys` lists the keys by their numbers, and `slots` holds those numbers.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Keys = NDArray[np.int64]
Slots = NDArray[np.int32]

ABSENT = -1
_MIXER = 0x2545F4914F6CDD1D


@njit(cache=True, nogil=True)
def empty_slots(capacity: int) -> Slots:
    """Enough for this many keys to fill at most half of them. Their number is a power of two."""
    size = 64
    while size < 2 * capacity:
        size *= 2
    return np.full(size, ABSENT, np.int32)


@njit(cache=True, nogil=True)
def slots_of(keys: Keys, capacity: int) -> Slots:
    """The slots of some distinct keys, with room for `capacity` keys in all."""
    slots = empty_slots(capacity)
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
