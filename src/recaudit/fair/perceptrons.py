"""The small networks that probe, oppose and screen."""

import itertools
from collections.abc import Sequence

from torch import nn


def perceptron(sizes: Sequence[int], silent: bool = False) -> nn.Sequential:
    """An MLP with one layer fewer than `sizes` has numbers. A `silent` one's output starts at zero."""
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(sizes):
        linear = nn.Linear(inputs, outputs)
        nn.init.kaiming_uniform_(linear.weight, nonlinearity="relu")
        layers += [linear, nn.LeakyReLU()]
    for weight in layers[-2].parameters() if silent else ():
        nn.init.zeros_(weight)
    return nn.Sequential(*layers[:-1])


def classifier(width: int, classes: int, silent: bool = False) -> nn.Sequential:
    """The paper's 7-layer classifier, on standardised states."""
    scaler = nn.BatchNorm1d(width, affine=False, track_running_stats=False)
    return nn.Sequential(scaler, nn.Dropout(0.1), perceptron([width, *[64] * 6, classes], silent))
