"""The p-norm of a block, and the dual norm of l1 * norm_1 + weight * norm_p, which screens it."""

from __future__ import annotations

import math

from bgpath._common.arrays import Flags, Indices, Vector
from bgpath.runtime.jit import each, inlined, kernel

SMALL_BLOCK = 16  # up to this size, solving a quadratic for each breakpoint is quicker than Newton's method
MAX_NEWTON_STEPS = 100
SAFE_TO_SQUARE = 1e140  # between it and its inverse, squares neither overflow nor underflow


@inlined
def power(x: float, p: float) -> float:
    """x ** p, quickly for the exponents of a Euclidean norm."""
    if p == 1:
        return x
    if p == 2:
        return x * x
    if p == 0.5:
        return math.sqrt(x)
    if p == 0:
        return 1.0
    return x**p


@inlined
def thresholded_norm(sizes: Vector, block: Indices, p: float, threshold: float) -> float:
    """norm_p(max(sizes - threshold, 0)), over a block's variables."""
    largest = 0.0
    for j in each(block):
        largest = max(largest, sizes[j] - threshold)
    if not largest > 0:
        return 0.0
    total = 0.0
    if p == 2 and SAFE_TO_SQUARE > largest > 1 / SAFE_TO_SQUARE:
        for j in each(block):
            total += max(sizes[j] - threshold, 0.0) ** 2
        return math.sqrt(total)
    for j in each(block):
        if sizes[j] > threshold:
            total += power((sizes[j] - threshold) / largest, p)
    return largest * power(total, 1 / p)


@inlined
def _euclidean_dual_norm(sizes: Vector, block: Indices, l1: float, weight: float, scale: float) -> float:
    """`dual_norm` of scale * sizes for p = 2, given that it is at least 1.

    The sizes above t l1 give a quadratic in t. Its first root is the answer, unless one of them drops out before.
    """
    t = 1.0
    for _ in range(len(block)):
        count = 0
        total = squares = 0.0
        least = math.inf
        for j in each(block):
            excess = max(scale * sizes[j] - t * l1, 0.0)
            count += excess > 0
            total += excess
            squares += excess * excess
            least = min(least, excess if excess > 0 else math.inf)
        half_linear = l1 * total + t * weight * weight
        constant = squares - (t * weight) ** 2
        discriminant = half_linear * half_linear - (count * l1 * l1 - weight * weight) * constant
        step = max(constant, 0.0) / (half_linear + math.sqrt(max(discriminant, 0.0)))
        if discriminant >= 0 and step * l1 <= least:
            return t + step
        t += least / l1 * (1 + 1e-15) + 4e-16 * t  # safely past the breakpoint, whatever the rounding
    return t


@inlined
def dual_norm(sizes: Vector, block: Indices, l1: float, weight: float, p: float) -> float:
    """The t at which norm_q(max(sizes - t l1, 0)) = t weight, where 1/p + 1/q = 1.

    See Ndiaye, Fercoq, Gramfort and Salmon (2016, NeurIPS 29). Newton's method climbs to it from below.
    """
    if p == 2 and l1 == 0:  # the group lasso
        return thresholded_norm(sizes, block, p, 0.0) / weight
    t = 0.0
    for j in each(block):
        t = max(t, sizes[j])
    t /= l1 + weight
    if not (t > 0 and weight > 0):
        return t
    if p == 2 and len(block) <= SMALL_BLOCK:
        return t * _euclidean_dual_norm(sizes, block, l1, weight, 1 / t)
    if len(block) == 1:
        return t
    q = p / (p - 1)
    for _ in range(MAX_NEWTON_STEPS):
        norm = thresholded_norm(sizes, block, q, t * l1)
        if l1 == 0:  # the equation is linear
            return t + max((norm - t * weight) / weight, 0.0)
        derivative = 0.0  # of the norm, in its threshold
        for j in block:
            if sizes[j] > t * l1:
                derivative += power((sizes[j] - t * l1) / norm, q - 1)
        step = (norm - t * weight) / (weight + l1 * derivative)
        t += max(step, 0.0)
        if not step > 1e-15 * t:
            break
    return t


@kernel
def block_kkt_ratios(
    sizes: Vector, order: Indices, stops: Indices, weights: Vector, l1: float, p: float, out: Vector
) -> None:
    """Each block's dual norm, for each of its columns; but a column cannot matter before it passes l1 on its own.

    `order` lists the columns block by block, and `stops` says where each block ends in it.
    """
    start = 0
    for b in range(len(stops)):
        block = order[start : stops[b]]
        start = stops[b]
        ratio = dual_norm(sizes, block, l1, weights[b], p)
        for j in each(block):
            if l1 > 0:
                out[j] = min(ratio, sizes[j] / l1)
            else:
                out[j] = ratio if sizes[j] > 0 else 0.0


@kernel
def flag_violators(
    sizes: Vector, order: Indices, stops: Indices, weights: Vector, l1: float, level: float, out: Flags
) -> None:
    """Whether each of `block_kkt_ratios` is above `level`, for p = 2. That takes no search."""
    start = 0
    for b in range(len(stops)):
        block = order[start : stops[b]]
        start = stops[b]
        scale = 1 / (level * weights[b])
        squares = 0.0
        for j in each(block):
            squares += (max(sizes[j] - level * l1, 0.0) * scale) ** 2
        for j in each(block):
            out[j] = (not squares <= 1) & (sizes[j] > level * l1)
