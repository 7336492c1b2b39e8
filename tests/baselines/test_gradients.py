"""The written-out gradients against autograd on each paper's formulas, as loops and as tensor code."""

import numpy as np
import pytest
import simulated
import torch
from torch.nn import functional

from recaudit.baselines import MODELS
from recaudit.baselines.gradient import lightgcn, multivae, ngcf, ops
from recaudit.baselines.training import prepare

DATA, _ = prepare(simulated.split(users=30, items=50, per_user=10))
HISTORY = torch.tensor(DATA.history.toarray(), dtype=torch.float64)


@pytest.fixture(params=["loops", "tensors"])
def _backend(request, monkeypatch):
    if request.param == "tensors":
        for name, function in list(vars(ops).items()):
            if hasattr(function, "__wrapped__"):
                monkeypatch.setattr(ops, name, function.__wrapped__)


@pytest.fixture(params=[(torch.float32, 1e-4), (torch.bfloat16, 0.1)], ids=["float32", "bfloat16"])
def tolerance(request, monkeypatch):
    dtype, tolerance = request.param
    monkeypatch.setattr(ops, "product_dtype", lambda device: dtype)
    return tolerance


def learner(make, name, **values):
    model = make(DATA, MODELS[name].settings(**values), np.random.default_rng(0), "cpu")
    model.epoch()
    return model, [weight.detach().double().requires_grad_() for weight in model.adam.weights]


def laplacian():
    users, items = HISTORY.shape
    graph = torch.zeros(users + items, users + items, dtype=torch.float64)
    graph[:users, users:], graph[users:, :users] = HISTORY, HISTORY.T
    return graph / torch.outer(graph.sum(1), graph.sum(1)).sqrt()


def bpr_loss(table, base, triples, l2):
    users, liked, others = table[triples]
    margins = (users * liked).sum(1) - (users * others).sum(1)
    return (-functional.logsigmoid(margins) + l2 / 2 * base[triples].square().sum((0, 2))).mean()


def assert_gradients(found, loss, weights, tolerance):
    for mine, expected in zip(found, torch.autograd.grad(loss, weights), strict=True):
        assert (mine - expected).norm() < tolerance * expected.norm()


@pytest.mark.usefixtures("_backend")
@pytest.mark.parametrize(("name", "values"), [("bpr", {}), ("lightgcn", {"layers": 3})])
def test_bpr_and_lightgcn(name, values):
    model, [base] = learner(lightgcn.train, name, l2=0.1, **values)
    triples = torch.from_numpy(model.draw(0))
    hops = [torch.matrix_power(laplacian(), hop) @ base for hop in range(values.get("layers", 0) + 1)]
    loss = bpr_loss(torch.stack(hops).mean(0), base, triples, 0.1)
    assert_gradients(model.gradients(triples), loss, [base], 1e-4)


@pytest.mark.usefixtures("_backend")
def test_ngcf(tolerance):
    model, weights = learner(
        ngcf.ngcf, "ngcf", hidden=(24, 9), l2=0.1, node_dropout=0.2, message_dropout=0.25
    )
    triples = torch.from_numpy(model.draw(0))
    found = model.gradients(triples)

    sending = model.encoder.sending.double()
    assert set(sending.tolist()) == {0, 1.25}
    graph, outputs = laplacian() * sending, [weights[0]]
    for layer, weight, bias in zip(model.encoder.layers, weights[1::2], weights[2::2], strict=True):
        own, (first, second), kept = outputs[-1], weight.chunk(2), layer.noise >= -(2**14)
        assert kept.double().mean() == pytest.approx(0.75, abs=0.06)
        message = (graph @ own + own) @ first + (graph @ own * own) @ second + bias
        outputs.append(functional.normalize(functional.leaky_relu(message, 0.2) * kept / 0.75))
    assert_gradients(found, bpr_loss(torch.cat(outputs, 1), weights[0], triples, 0.1), weights, tolerance)


@pytest.mark.usefixtures("_backend")
def test_multivae(tolerance):
    model, weights = learner(multivae.MultiVae, "multivae", hidden=16, latent=5)
    first, last, last_bias, down, up, first_bias, down_bias, up_bias = weights
    generator = torch.Generator().manual_seed(0)
    kept = 2.0 * (torch.rand(HISTORY.shape, generator=generator) > 0.5)
    noise = torch.randn(len(HISTORY), 5, generator=generator)
    found = model.gradients(multivae.Batch(DATA.history, "cpu"), 0.3, kept[HISTORY > 0], noise)

    encoded = torch.tanh(functional.normalize(HISTORY) * kept @ first + first_bias)
    mean, log_variance = (encoded @ down.T + down_bias).chunk(2, 1)
    posterior = torch.distributions.Normal(mean, (log_variance / 2).exp())
    logits = torch.tanh((mean + noise * posterior.scale) @ up.T + up_bias) @ last.T + last_bias
    divergence = torch.distributions.kl_divergence(posterior, torch.distributions.Normal(0, 1))
    loss = (-(logits.log_softmax(1) * HISTORY).sum(1) + 0.3 * divergence.sum(1)).mean()
    assert_gradients(found, loss, weights, tolerance)


def test_multivae_scores_each_user_at_the_posterior_mean():
    model, weights = learner(multivae.MultiVae, "multivae", hidden=16, latent=5, batch_size=7)
    first, last, last_bias, down, up, first_bias, down_bias, up_bias = weights
    mean = (torch.tanh(functional.normalize(HISTORY) @ first + first_bias) @ down.T + down_bias)[:, :5]
    expected = torch.tanh(mean @ up.T + up_bias) @ last.T + last_bias
    np.testing.assert_allclose(model.factors()(np.arange(30)), expected.detach(), atol=1e-5)


@pytest.mark.usefixtures("_backend")
def test_adam_is_pytorchs():
    generator = torch.Generator().manual_seed(0)
    mine, theirs = torch.ones(5, 7), torch.ones(5, 7, requires_grad=True)
    adam, reference = ops.Adam([mine], 0.1), torch.optim.Adam([theirs], 0.1, betas=(0.5, 0.95))
    for _ in range(20):
        theirs.grad = torch.randn(5, 7, generator=generator)
        adam.step([theirs.grad])
        reference.step()
    torch.testing.assert_close(mine, theirs.detach())


def test_an_epoch_pairs_every_interaction_with_a_uniform_unseen_item():
    model, _ = learner(lightgcn.train, "bpr", batch_size=50)
    liked, others = np.zeros((2, *HISTORY.shape))
    for _ in range(400):
        for index in range(model.steps):
            users, *items = model.draw(index)
            for counts, columns in zip((liked, others), items, strict=True):
                np.add.at(counts, (users, columns - DATA.users), 1)
    np.testing.assert_array_equal(liked, 400 * HISTORY)
    assert not others[liked > 0].any()
    expected = 400 * 8 / (HISTORY.shape[1] - 8)
    assert others[liked == 0].var() == pytest.approx(expected, rel=0.15)  # as for Poisson counts
