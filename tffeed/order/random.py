"""Randomness that is the same on every machine and NumPy version."""

import hashlib

import numpy as np

from tffeed.core.keys import Array
from tffeed.order.schedule import Cut

_SLICE = 1 << 16
_DRAWS_PER_STEP = 0x9E3779B97F4A7C15  # Odd: PCG's streams are alike at powers of two apart.


def digest(*key: int | str) -> int:
    """128 bits fixed by the key. Unlike a sum, it tells (1, 0) from (0, 1)."""
    text = "/".join(map(str, key)).encode()
    return int.from_bytes(hashlib.blake2b(text, digest_size=16).digest())


def permutation(n: int, *key: int | str) -> Array:
    """A random order of `range(n)`, fixed by the key.

    Sorting random numbers that carry their position in the low bits is faster than NumPy's
    shuffle, releases the GIL, and rests only on PCG64's raw output, which NumPy keeps stable.
    """
    bits = np.random.PCG64(digest(*key))
    low = np.uint64((1 << n.bit_length()) - 1)
    keys = np.empty(n, np.uint64)
    for start in range(0, n, _SLICE):
        part = keys[start : start + _SLICE]
        np.bitwise_and(bits.random_raw(len(part)), ~low, out=part)
        part |= np.arange(start, start + len(part), dtype=np.uint64)
    keys.sort()
    keys &= low
    return keys.view(np.int64)


def hook_stamps(seed: int, worker: int, training: bool, cut: Cut) -> Array:
    """Each batch's seed pair and epoch. The seeds leave room in an int32 to add a constant."""
    epoch = cut.epoch if training else 0
    first, second = divmod(digest("hooks", seed, epoch, worker) % 2**60, 2**30)
    steps = range(cut.step, cut.step + cut.batches)
    return np.array([(first, (second + step) % 2**30, epoch) for step in steps], np.int64)


def row_draws(cut: Cut, each: int, *key: int | str) -> Array:
    """For each row, numbers in [0, 1) that are fixed by the key, its epoch, step and place."""
    bits = np.random.PCG64(digest("rows", cut.epoch, *key)).advance(cut.step * _DRAWS_PER_STEP)
    raw = np.empty((cut.batches, cut.size * each), np.uint64)
    for batch in raw:
        batch[:] = bits.random_raw(len(batch))
        bits.advance(_DRAWS_PER_STEP - len(batch))
    return (raw.reshape(-1, each) >> np.uint64(11)) * 2.0**-53
