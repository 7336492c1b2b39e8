"""Counterfactually-fair prompts, one an attribute, and the Prompt Mixture that serves any subset."""

import torch
from torch import Tensor, nn

from recaudit.fair.model.network import BLOCKED, Network, Prefix

LENGTH = 4
_LOW_BIAS = -3.0


def blank_prompt(network: Network) -> Tensor:
    """(layers, heads, `LENGTH`, key + value + bias): a prompt that is hardly attended to yet."""
    layers, heads, size = network.prefix_shape
    prompt = torch.randn(layers, heads, LENGTH, 2 * size + 1, device=network.device) * 0.1
    prompt[..., -1] = _LOW_BIAS
    return prompt


def as_prefix(prompts: Tensor) -> Prefix:
    """From (rows, layers, heads, length, key + value + bias)."""
    keys, values = prompts.transpose(0, 1)[..., :-1].chunk(2, -1)
    return Prefix(keys, values, prompts.transpose(0, 1)[..., -1])


class Mixture(nn.Module):
    """Learned queries attend over the frozen prompts of the hidden attributes, and adjust them to each other.

    An attribute that is hidden alone gets its own prompt unchanged.
    """

    prompts: Tensor

    def __init__(self, prompts: Tensor) -> None:
        super().__init__()
        attributes, layers, heads, length, size = prompts.shape
        self.register_buffer("prompts", prompts)
        self.queries = nn.Parameter(torch.randn(layers, heads, attributes * length, size).to(prompts) * 0.1)
        self.output = nn.Parameter(prompts.new_zeros(layers, 1, size, size))
        self.shift = nn.Parameter(torch.zeros_like(self.queries))

    def forward(self, hidden: Tensor) -> Prefix:
        """The prefix for each row of `hidden`, (rows, attributes) of booleans. Every row hides something."""
        slots = torch.cat(self.prompts.unbind(), 2)
        active = hidden.repeat_interleave(LENGTH, 1)
        blocked = torch.where(active, 0.0, BLOCKED)[:, None, None]
        weights = (self.queries @ slots.mT * slots.shape[-1] ** -0.5 + blocked[..., None, :]).softmax(-1)
        change = weights @ slots @ self.output * slots.shape[-1] ** -0.5 + self.shift
        several = (hidden.sum(1) > 1).view(-1, 1, 1, 1, 1)
        used = active.any(0)
        prefix = as_prefix((slots + several * change)[..., used, :])
        return Prefix(prefix.keys, prefix.values, prefix.bias + blocked[..., used].transpose(0, 1))
