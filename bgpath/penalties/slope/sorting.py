"""Sorting by falling key, without allocating, and quickly if the order has changed little since last time.

It uses the first rows of the penalty's scratch, and leaves the keys in order in SORTED.
"""

from __future__ import annotations

import math

import numpy as np

from bgpath._common.arrays import Indices, Vector
from bgpath.interfaces.penalty_kernels import PenaltyKernels
from bgpath.runtime.jit import each, inlined, routine, unsigned
from bgpath.runtime.simd import fill, summary

SORTED, UNSORTED = range(SORTING_REALS := 2)  # rows of `reals`
SPARE, BUCKET, BUCKET_START = range(SORTING_LISTS := 3)  # rows of `lists`, with room for twice the variables

# The mean number of places that items may move before insertion sort is given up: at first, and after the buckets.
NEARLY_SORTED = 2
WELL_SPREAD = 24
GRACE = 50  # items, so that a few early moves do not decide that
BUCKETS_PER_ITEM = 2


@inlined
def _insertion_sort(items: Indices, keys: Vector, gap: int, mean_moves: int) -> bool:
    """Sort every `gap`-th item. It gives up, and returns False, once items have moved `mean_moves` on average."""
    step = unsigned(gap)
    moves = 0
    for i in range(step, unsigned(len(items))):
        key = keys[i]
        if not keys[i - step] < key:
            continue
        item = items[i]
        at = i
        while at >= step and keys[at - step] < key:
            items[at] = items[at - step]
            keys[at] = keys[at - step]
            at -= step
            moves += 1
        items[at] = item
        keys[at] = key
        if moves > mean_moves * (np.int64(i) + GRACE):
            return False
    return True


@routine
def _bucket_sort(penalty: PenaltyKernels, items: Indices, keys: Vector) -> None:
    """Nearly sort, by a stable counting sort on the root of each key's height above the lowest: most keys are low."""
    lowest, highest, _ = summary(keys, 0.0)
    n_buckets = BUCKETS_PER_ITEM * len(items)
    scale = (n_buckets - 1) ** 2 / (highest - lowest)
    if not 0 < scale < math.inf:
        return
    old_items = penalty.lists[SPARE]
    old_keys = penalty.reals[UNSORTED]
    bucket = penalty.lists[BUCKET]
    start = penalty.lists[BUCKET_START, :n_buckets]
    for i in range(len(items)):
        old_items[i] = items[i]
        old_keys[i] = keys[i]
        height = math.sqrt((keys[i] - lowest) * scale)
        bucket[i] = n_buckets - 1 - np.int64(height if height < n_buckets else 0.0)  # a NaN goes last
    fill(start, 0)
    for i in range(len(items)):
        start[unsigned(bucket[i])] += 1
    total = 0
    for b in range(n_buckets):
        start[b], total = total, total + start[b]
    for i in range(len(items)):
        at = unsigned(start[unsigned(bucket[i])])
        start[unsigned(bucket[i])] += 1
        items[at] = old_items[i]
        keys[at] = old_keys[i]


@routine
def _shell_sort(items: Indices, keys: Vector) -> None:
    """Insertion sort, and Shell's (1959) if the list turns out not to be nearly in order."""
    gap = 1
    mean_moves = WELL_SPREAD
    while gap > 0:
        if not _insertion_sort(items, keys, gap, mean_moves):
            gap = len(items) // 4 + 1
            mean_moves = len(items)
        elif gap == 1:
            gap = 0
        else:
            gap = max(gap * 2 // 7, 1)


@routine
def sort_falling(penalty: PenaltyKernels, items: Indices, key: Vector) -> None:
    """`key` is by variable."""
    keys = penalty.reals[SORTED, : len(items)]
    for i in range(len(items)):
        keys[i] = key[unsigned(items[i])]
    if not _insertion_sort(items, keys, 1, NEARLY_SORTED):
        _bucket_sort(penalty, items, keys)
        _shell_sort(items, keys)


@routine
def sort_from_ranks(penalty: PenaltyKernels, items: Indices, key: Vector, rank: Indices) -> None:
    """`sort_falling`, starting from each item's last `rank`, which it updates."""
    slots = penalty.lists[SPARE]
    end = len(items)
    fill(slots[:end], -1)
    for j in each(items):
        if rank[j] < len(items) and slots[unsigned(rank[j])] < 0:
            slots[unsigned(rank[j])] = j
        else:  # its old rank is taken or gone
            slots[unsigned(end)] = j
            end += 1
    count = 0
    for item in slots[:end]:
        if item >= 0:
            items[unsigned(count)] = item
            count += 1
    sort_falling(penalty, items, key)
    for at in range(len(items)):
        rank[unsigned(items[at])] = at
