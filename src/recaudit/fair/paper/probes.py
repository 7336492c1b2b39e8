"""The paper's three probes. Each gives a score for each of an attribute's values, for the test users."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recaudit.fair.model.attributes import Attribute
from recaudit.fair.model.loss import descend
from recaudit.fair.model.mlp import classifier, mlp
from recaudit.fair.model.network import QUESTION, START, Prefix
from recaudit.fair.model.trained import Model
from recaudit.fair.paper.prompts import as_prefix, blank_prompt
from recaudit.stats.arrays import Ints

_HISTORY = 20
_BATCH, _EPOCHS, _FEWEST_STEPS = 128, 8, 100
_MOST_USERS = 4000
"""In one epoch."""


class _Asker:
    """Asks the recommender about users, and reads the likelihood of each value as its answer."""

    def __init__(self, model: Model, attribute: Attribute) -> None:
        self.network, self.histories = model.network, model.histories.before("test")
        self.answers = [self.network.words(value) or [START] for value in attribute.values]

    def __call__(self, users: Ints, words: list[int], history: int, prefix: Prefix | None = None) -> Tensor:
        network = self.network
        items = self.histories.at_end(users).last_items(history)
        with network.half_precision():
            encoded = network.encode(network.encoder_input(users, items, words), prefix)
        vocabulary = network.t5.shared.weight[: network.first_item]
        # Values that differ only in their last token share a pass of the decoder.
        likelihoods = {}
        for beginning in {tuple(answer[:-1]) for answer in self.answers}:
            with network.half_precision():
                states = network.decode(encoded, np.tile([START, *beginning], (len(users), 1)), prefix)
            likelihoods[beginning] = (states.float() @ vocabulary.T).log_softmax(2)
        scores = [likelihoods[tuple(a[:-1])][:, np.arange(len(a)), a].sum(1) for a in self.answers]
        return torch.stack(scores, 1)


def manual(model: Model, attribute: Attribute, with_history: bool) -> Any:
    """The question in words, with nothing trained."""
    ask = _Asker(model, attribute)
    words = model.network.words(QUESTION.format(attribute=attribute.name))
    return _scores(lambda users: ask(users, words, _HISTORY if with_history else 0), attribute.test)


class _SoftProbe(nn.Module):
    """Soft prompts from a 2-layer MLP for the encoder, and from a 5-layer one for the decoder."""

    def __init__(self, model: Model, attribute: Attribute) -> None:
        super().__init__()
        self.ask = _Asker(model, attribute)
        self.blank = blank_prompt(model.network)
        layers, heads, length, size = self.blank.shape
        encoder_layers = model.network.t5.config.num_layers
        self.tokens = nn.Parameter(torch.randn(2, length, 64))
        self.encoder = mlp([64, 64, encoder_layers * heads * size])
        self.decoder = mlp([*[64] * 5, (layers - encoder_layers) * heads * size])
        # The frozen model was never trained to say these words, so its likelihoods need calibrating.
        self.sharpness = nn.Parameter(torch.zeros(()))
        self.prior = nn.Buffer(torch.tensor(attribute.shares).log())

    def forward(self, users: Ints) -> Tensor:
        layers, heads, length, size = self.blank.shape
        made = torch.cat([self.encoder(self.tokens[0]), self.decoder(self.tokens[1])], 1)
        prompt = self.blank + 0.3 * made.view(length, layers, heads, size).permute(1, 2, 0, 3)
        scores = self.ask(users, self.ask.network.wording, _HISTORY, as_prefix(prompt[None]))
        scores = scores.log_softmax(1)
        standard = (scores - scores.mean(0)) / (scores.var(0, correction=0).mean() + 1e-12).sqrt()
        return 0.3 * (10 * self.sharpness).exp() * standard + self.prior


def soft(model: Model, attribute: Attribute) -> Any:
    """Soft prompts tuned on the likelihood of the value, with the recommender frozen."""
    probe = _SoftProbe(model, attribute).to(model.network.device)
    return _fit_and_score(probe, probe, attribute, 3e-3)


def deep_classifier(model: Model, attribute: Attribute, user_states: Any) -> Any:
    """The 7-layer classifier on the user token's state."""
    states = model.network.tensor(user_states)
    probe = classifier(states.shape[1], len(attribute.values), zero_output=True).to(states.device)
    prior = model.network.tensor(np.log(attribute.shares))
    return _fit_and_score(probe, lambda users: probe(states[users]) + prior, attribute, 1e-3)


def _fit_and_score(probe: nn.Module, ask: Callable[[Ints], Tensor], attribute: Attribute, rate: float) -> Any:
    """The test users' scores, from the epoch that does best on a fifth of the `fit` users."""
    held, fit = np.split(attribute.fit, [len(attribute.fit) // 5])
    optimiser = torch.optim.Adam(probe.parameters(), rate, fused=True)
    batches = -(-min(len(fit), _MOST_USERS) // _BATCH)
    least, best = np.inf, copy.deepcopy(probe.state_dict())
    for _ in range(max(_EPOCHS, _FEWEST_STEPS // batches)):
        probe.train()
        for users in np.array_split(fit[torch.randperm(len(fit))[:_MOST_USERS].numpy()], batches):
            scores = ask(users)
            labels = torch.as_tensor(attribute.labels[users], device=scores.device)
            descend(optimiser, functional.cross_entropy(scores, labels))
        probe.eval()
        loss = -_scores(ask, held)[np.arange(len(held)), attribute.labels[held]].mean()
        if loss < least:
            least, best = loss, copy.deepcopy(probe.state_dict())
    probe.load_state_dict(best)
    return _scores(ask, attribute.test)


@torch.no_grad()
def _scores(ask: Callable[[Ints], Tensor], users: Ints) -> Any:
    parts = np.array_split(users, -(-len(users) // (4 * _BATCH)))
    return torch.cat([ask(part) for part in parts]).double().log_softmax(1).cpu().numpy()
