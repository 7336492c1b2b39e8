"""The CPU's versions of the operations in `ops`, which says what each does. bfloat16 arrives as uint16."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import NDArray

from recaudit.baselines.training import Float32s, Indices
from recaudit.jit import vector_kernel

Either = NDArray[Any]

# Shorter memories than Adam's usual 0.9 and 0.999, which with few, large steps would span whole epochs.
MEAN_DECAY, SQUARE_DECAY = 0.5, 0.95
LEAK = 0.2
TINY = 1e-12


def _widen(value: Any) -> Any:
    """A float32 from a float32 or a bfloat16, in compiled code."""


def _narrow(value: Any, like: Either) -> Any:
    """A float32 rounded to the type of an array, in compiled code."""


@overload(_widen, strict=False)
def _widen_for(value: Any) -> Any:
    if value == types.uint16:
        return lambda value: np.uint32(np.uint32(value) << 16).view(np.float32)
    return lambda value: value


@overload(_narrow, strict=False)
def _narrow_for(value: Any, like: Any) -> Any:
    if like.dtype == types.uint16:
        return lambda value, like: np.uint16((np.float32(value).view(np.uint32) + 0x8000) >> 16)
    return lambda value, like: value


@vector_kernel
def adam(
    weight: Float32s, gradient: Either, mean: Float32s, square: Float32s, rate: float, epsilon: float
) -> None:
    for i in range(len(weight)):
        slope = _widen(gradient[i])
        first = mean[i] + np.float32(1 - MEAN_DECAY) * (slope - mean[i])
        second = square[i] + np.float32(1 - SQUARE_DECAY) * (slope * slope - square[i])
        mean[i], square[i] = first, second
        weight[i] -= rate * first / (math.sqrt(second) + epsilon)


@vector_kernel
def pair_gradient(
    table: Float32s, triples: Indices, scale: float, gradient: Float32s, uses: Float32s
) -> None:
    for t in range(triples.shape[1]):
        user, liked, other = np.uint32(triples[0, t]), np.uint32(triples[1, t]), np.uint32(triples[2, t])
        margin = np.float32(0)
        for f in range(table.shape[1]):
            margin += table[user, f] * (table[liked, f] - table[other, f])
        slope = -scale / (np.float32(1) + math.exp(margin))
        for f in range(table.shape[1]):
            gradient[user, f] += slope * (table[liked, f] - table[other, f])
        for f in range(table.shape[1]):
            gradient[liked, f] += slope * table[user, f]
        for f in range(table.shape[1]):
            gradient[other, f] -= slope * table[user, f]
        uses[user] += scale
        uses[liked] += scale
        uses[other] += scale


@vector_kernel
def redraw_owned(
    users: Indices,
    others: Indices,
    by_user: Indices,
    starts: Indices,
    owned: Indices,
    owner: Indices,
    seed: int,
) -> None:
    """Replace each of `others` that its user has by a uniform one that they lack. `owner` starts at -1."""
    state, last = np.uint64(seed), -1
    for t in by_user:
        user = users[t]
        if user != last:
            for position in range(starts[user], starts[user + 1]):
                owner[owned[position]] = user
            last = user
        while owner[others[t]] == user:
            # Knuth's MMIX generator; its high bits are the good ones.
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            others[t] = ((state >> np.uint64(32)) * np.uint64(len(owner))) >> np.uint64(32)


@vector_kernel
def mix(own: Float32s, side: Float32s, out: Either) -> None:
    width = own.shape[1]
    for r in range(len(own)):
        products = out[r, width:]
        for f in range(width):
            out[r, f] = _narrow(own[r, f] + side[r, f], out)
        for f in range(width):
            products[f] = _narrow(own[r, f] * side[r, f], out)


@vector_kernel
def mix_back(own: Float32s, side: Float32s, gradient: Either) -> None:
    width = own.shape[1]
    for r in range(len(own)):
        products = gradient[r, width:]
        for f in range(width):
            of_sum, of_product = _widen(gradient[r, f]), _widen(products[f])
            own[r, f], side[r, f] = of_sum + of_product * side[r, f], of_sum + of_product * own[r, f]


@vector_kernel
def activate(
    linear: Either, bias: Float32s, noise: NDArray[np.int16], cut: int, out: Float32s, scales: Float32s
) -> None:
    for r in range(len(out)):
        total = np.float32(0)
        for f in range(len(bias)):
            value = _widen(linear[r, f]) + bias[f]
            value *= (np.float32(1) if value > 0 else np.float32(LEAK)) * np.float32(
                noise[r, f] >= np.int16(cut)
            )
            out[r, f] = value
            total += value * value
        scales[r] = scale = np.float32(1) / (math.sqrt(total) + np.float32(TINY))
        for f in range(len(bias)):
            out[r, f] *= scale


@vector_kernel
def activate_back(
    table: Float32s,
    of_table: Float32s,
    start: int,
    of_out: Float32s,
    scales: Float32s,
    of_linear: Either,
    of_bias: Float32s,
) -> None:
    for r in range(len(table)):
        out, direct, scale = table[r, start:], of_table[r, start:], scales[r]
        along = np.float32(0)
        for f in range(len(of_bias)):
            along += out[f] * (direct[f] + of_out[r, f])
        for f in range(len(of_bias)):
            slope = np.float32(out[f] > 0) + np.float32(LEAK) * np.float32(out[f] < 0)
            value = (direct[f] + of_out[r, f] - out[f] * along) * scale * slope
            of_linear[r, f] = _narrow(value, of_linear)
            of_bias[f] += value
