"""The steps of training as tensor operations, for any device. On the CPU each runs as a fused loop."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from recaudit.baselines.gradient import loops

P = ParamSpec("P")


def fused(loop: Callable[..., None]) -> Callable[[Callable[P, None]], Callable[P, None]]:
    """Call `loop`, with the same arguments as arrays, when the first tensor is on the CPU."""

    def decorate(portable: Callable[P, None]) -> Callable[P, None]:
        @functools.wraps(portable)
        def dispatch(*args: Any) -> None:
            run: Callable[..., None] = portable
            if args[0].is_cpu:
                run, args = loop, tuple(map(_for_loop, args))
            run(*args)

        return dispatch  # type: ignore[return-value]

    return decorate


def _for_loop(value: Any) -> Any:
    if isinstance(value, Tensor):
        return (value.view(torch.uint16) if value.dtype == torch.bfloat16 else value).numpy()
    return np.float32(value) if isinstance(value, float) else value


def product_dtype(device: str) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively. Weights and their updates stay in float32."""
    if device == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def xavier(rng: np.random.Generator, rows: int, columns: int, device: str) -> Tensor:
    """Glorot's uniform initial weights."""
    uniform = torch.from_numpy(rng.random((rows, columns), np.float32))
    return uniform.sub_(0.5).mul_(2 * math.sqrt(6 / (rows + columns))).to(device)


class Sparse:
    """A sparse matrix that multiplies dense ones, through `embedding_bag`: fast, and repeatable."""

    def __init__(self, matrix: sparse.csr_array, device: str) -> None:
        self.starts = torch.from_numpy(matrix.indptr[:-1].astype(np.int32)).to(device)
        self.columns = torch.from_numpy(matrix.indices.astype(np.int32)).to(device)
        self.values = torch.from_numpy(matrix.data.astype(np.float32)).to(device)

    def times(self, dense: Tensor, values: Tensor | None = None) -> Tensor:
        """The product; with `values`, of the matrix that has them as its entries."""
        values = self.values if values is None else values
        return torch.nn.functional.embedding_bag(
            self.columns, dense, self.starts, mode="sum", per_sample_weights=values
        )


class Adam:
    """Adam (Kingma and Ba, 2015)."""

    def __init__(self, weights: Sequence[Tensor], rate: float) -> None:
        self.weights, self.rate, self.steps = weights, rate, 0
        self.moments = [(torch.zeros_like(w).view(-1), torch.zeros_like(w).view(-1)) for w in weights]

    def step(self, gradients: Sequence[Tensor]) -> None:
        self.steps += 1
        root = math.sqrt(1 - loops.SQUARE_DECAY**self.steps)
        rate = self.rate * root / (1 - loops.MEAN_DECAY**self.steps)
        for weight, gradient, moments in zip(self.weights, gradients, self.moments, strict=True):
            adam(weight.detach().view(-1), gradient.reshape(-1), *moments, rate, 1e-8 * root)


@fused(loops.adam)
def adam(weight: Tensor, gradient: Tensor, mean: Tensor, square: Tensor, rate: float, epsilon: float) -> None:
    """Update the moments, and step against the mean."""
    mean.lerp_(gradient.float(), 1 - loops.MEAN_DECAY)
    square.lerp_(gradient.float().square(), 1 - loops.SQUARE_DECAY)
    weight.addcdiv_(mean, square.sqrt() + epsilon, value=-rate)


@fused(loops.pair_gradient)
def pair_gradient(table: Tensor, triples: Tensor, scale: float, gradient: Tensor, uses: Tensor) -> None:
    """Add the gradient of `scale` × -Σ ln σ(user · (liked - other)), and `scale` for each use of a row."""
    users, liked, others = triples.long()
    gap = table[liked] - table[others]
    slope = -scale * torch.sigmoid(-(table[users] * gap).sum(1, keepdim=True))
    pull = slope * table[users]
    for rows, change in ((users, slope * gap), (liked, pull), (others, -pull)):
        # Unlike index_add_, this sums in a fixed order on a GPU.
        gradient.index_put_((rows,), change, accumulate=True)
        uses += scale * torch.bincount(rows, minlength=len(table))


@fused(loops.mix)
def mix(own: Tensor, side: Tensor, out: Tensor) -> None:
    """What an NGCF layer's weights multiply: a node plus its neighbourhood, and a node times it."""
    out.copy_(torch.cat([own + side, own * side], dim=1))


@fused(loops.mix_back)
def mix_back(own: Tensor, side: Tensor, gradient: Tensor) -> None:
    """Overwrite `own` and `side` with their gradients, given that of `mix`."""
    of_sum, of_product = gradient.float().chunk(2, dim=1)
    of_own = of_sum + of_product * side
    side.copy_(of_sum + of_product * own)
    own.copy_(of_own)


@fused(loops.activate)
def activate(linear: Tensor, bias: Tensor, noise: Tensor, cut: int, out: Tensor, scales: Tensor) -> None:
    """Leaky ReLU, zero where `noise` is under `cut`, then rows scaled to length 1, by `scales`."""
    active = torch.nn.functional.leaky_relu(linear.float() + bias, loops.LEAK) * (noise >= cut)
    scales.copy_(1 / (active.norm(dim=1) + loops.TINY))
    out.copy_(active * scales[:, None])


@fused(loops.activate_back)
def activate_back(
    table: Tensor,
    of_table: Tensor,
    start: int,
    of_out: Tensor,
    scales: Tensor,
    of_linear: Tensor,
    of_bias: Tensor,
) -> None:
    """The gradients before `activate`, whose output went to the next layer, and to `table` at `start`."""
    columns = slice(start, start + len(of_bias))
    out, gradient = table[:, columns], of_table[:, columns] + of_out
    slope = (out > 0) + loops.LEAK * (out < 0)
    gradient = (gradient - out * (out * gradient).sum(1, keepdim=True)) * scales[:, None] * slope
    of_linear.copy_(gradient)
    of_bias += gradient.sum(0)
