"""The small networks that serve as probes, as adversaries and in strict mode's filter."""

import itertools
from collections.abc import Sequence

from torch import nn


def mlp(sizes: Sequence[int], zero_output: bool = False) -> nn.Sequential:
    """`sizes` are the widths, from the input to the output. With `zero_output`, the output starts at zero."""
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(sizes):
        linear = nn.Linear(inputs, outputs)
        nn.init.kaiming_uniform_(linear.weight, nonlinearity="relu")
        layers += [linear, nn.LeakyReLU()]
    for weight in layers[-2].parameters() if zero_output else ():
        nn.init.zeros_(weight)
    return nn.Sequential(*layers[:-1])


def classifier(width: int, classes: int, zero_output: bool = False) -> nn.Sequential:
    """The paper's 7-layer classifier, on standardised states."""
    scaler = nn.BatchNorm1d(width, affine=False, track_running_stats=False)
    return nn.Sequential(scaler, nn.Dropout(0.1), mlp([width, *[64] * 6, classes], zero_output))
