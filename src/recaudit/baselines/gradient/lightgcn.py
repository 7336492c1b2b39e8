"""LightGCN (He et al., 2020), and BPR-MF (Rendle et al., 2009), which is the same without the graph."""

from numpy.random import Generator
from torch import Tensor

from recaudit.baselines.gradient.pairwise import Pairwise, base_embeddings, normalised_graph
from recaudit.baselines.registry import BprSettings, LightGcnSettings
from recaudit.baselines.training import Training


class Propagation:
    """The mean of the embeddings over 0 to `layers` hops."""

    def __init__(self, base: Tensor, data: Training, layers: int) -> None:
        self.weights, self.layers = [base], layers
        self.graph = normalised_graph(data, str(base.device)) if layers else None

    def forward(self, training: bool) -> Tensor:
        return self._spread(self.weights[0])

    def backward(self, of_table: Tensor) -> list[Tensor]:
        # The map is linear and symmetric, so it is its own adjoint.
        return [self._spread(of_table)]

    def _spread(self, table: Tensor) -> Tensor:
        if self.graph is None:
            return table
        total = table
        for _ in range(self.layers):
            total = self.graph.times(total).add_(table)
        return total.mul_(1 / (self.layers + 1))


def train(data: Training, settings: BprSettings | LightGcnSettings, rng: Generator, device: str) -> Pairwise:
    base = base_embeddings(data, settings.factors, rng, device)
    return Pairwise(Propagation(base, data, settings.layers), data, settings, rng)
