import json
import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from safetensors.torch import load_file

from recaudit import fair
from recaudit.errors import InputError
from recaudit.fair.model import trained as models
from recaudit.fair.model.attributes import read_attributes
from recaudit.fair.model.histories import MISSING, Histories
from recaudit.fair.model.network import Offer

QUICK = fair.TrainConfig(epochs=3, width=16)


def same_tensors(first, second, name):
    ours, theirs = load_file(first / name), load_file(second / name)
    return ours.keys() == theirs.keys() and all(torch.equal(ours[key], theirs[key]) for key in ours)


def test_last_items_and_test_users_attributes_reach_neither_training_nor_protection(plant, tmp_path):
    data, config = plant(users=90), fair.ProtectConfig(lambdas=[1], steps=2)
    fair.train(data, tmp_path / "a", QUICK)
    (gender,) = read_attributes(models.load(tmp_path / "a"), ["gender"])
    swapped = (
        data.users["gender"].clone().scatter(gender.test, data.users["gender"].gather(gender.test[::-1]))
    )
    events = pl.concat(
        [data.interactions.head(-90), data.interactions.tail(90).with_columns(item_id=pl.lit("3"))]
    )
    fair.train(
        replace(data, interactions=events, users=data.users.with_columns(swapped)), tmp_path / "b", QUICK
    )
    first, second = (fair.protect(tmp_path / name, "gender", config) for name in "ab")
    assert first.equals(second)
    for name in ("weights.safetensors", "protection.safetensors"):
        assert same_tensors(tmp_path / "a", tmp_path / "b", name)


def test_an_interrupted_run_resumes_to_the_same_weights(plant, tmp_path):
    def interrupt(task, done, total, detail=""):
        if done == total:
            raise KeyboardInterrupt

    data, steps = plant(users=90), []
    with pytest.raises(KeyboardInterrupt):
        fair.train(data, tmp_path / "a", QUICK, interrupt)
    with pytest.raises(InputError, match="not fully trained"):
        fair.load(tmp_path / "a")
    with pytest.raises(InputError, match="other data or settings"):
        fair.train(plant(users=91), tmp_path / "a", QUICK)
    fair.train(data, tmp_path / "a", QUICK, lambda task, done, total, detail="": steps.append(done / total))
    fair.train(data, tmp_path / "b", QUICK)
    assert min(steps) > 2 / 3
    assert same_tensors(tmp_path / "a", tmp_path / "b", "weights.safetensors")


def test_data_without_times_gets_the_direct_task_and_is_learned(planted, tmp_path):
    data = replace(planted, interactions=planted.interactions.drop("timestamp"))
    accuracy = fair.train(data, tmp_path, fair.TrainConfig(epochs=8, width=16))
    assert models.load(tmp_path).network.task == "direct"
    assert accuracy.filter(metric="hit@10")["low"].item() > 10 / 53


def assert_states_are_t5s(network):
    tokens = network.encoder_input(np.array([0, 1]), np.array([[3, 5, 7], [2, MISSING, MISSING]]))
    answer = network.item_tokens(np.array([[MISSING, 4, 6], [1, 8, 9]]))
    encoded = network.encode(tokens)
    words = network.t5.shared(torch.tensor(tokens[:, 1:]))
    expected = network.t5(
        inputs_embeds=torch.cat([network.user_vectors[:2, None], words], 1),
        attention_mask=torch.tensor([[1] * tokens.shape[1], [1] * (tokens.shape[1] - 2) + [0, 0]]),
        decoder_input_ids=torch.tensor(answer),
    )
    ours = network.decode(encoded, answer) * network.width**0.5
    torch.testing.assert_close(ours, expected.last_hidden_state, atol=1e-3, rtol=1e-3)


def test_the_compact_model_computes_what_transformers_does(trained):
    assert_states_are_t5s(models.load(trained).network)


def test_candidates_in_the_prompt_are_read_in_any_order_and_as_in_training(planted, tmp_path):
    accuracy = fair.train(planted, tmp_path, fair.TrainConfig(epochs=8, width=16, candidates=20))
    assert accuracy.filter(metric="hit@10 of 101")["low"].item() > 2 * 10 / 53
    model = models.load(tmp_path)
    network, windows = model.network, model.histories.at_end(np.arange(2)).windows()

    def states(items, shown=None):
        offer = Offer.of(np.array(items))
        return network.read(
            windows, windows.users, None, replace(offer, shown=np.array(shown)) if shown else offer
        )[1]

    offered = states([[1, 2, 3], [4, 5, MISSING]])
    torch.testing.assert_close(offered, states([[3, 1, 2], [MISSING, 5, 4]]))
    # Training hides each step's target from the other steps, which must be as if it weren't there.
    torch.testing.assert_close(
        offered, states([[1, 2, 3, 9], [4, 5, 9, 8]], [[[True] * 3 + [False]], [[True] * 2 + [False] * 2]])
    )
    assert not torch.allclose(offered, network.read(windows, windows.users)[1], atol=1e-4)
    candidates = pl.DataFrame({"user_id": "0001", "item_id": [str(item) for item in range(20)]})
    assert set(fair.recommend(tmp_path, candidates=candidates, k=5)["item_id"]) < set(candidates["item_id"])


def test_a_pretrained_model_stops_by_itself_and_resumes_to_the_same_weights(plant, tmp_path):
    from transformers import AutoTokenizer, T5Config, T5Model

    try:
        AutoTokenizer.from_pretrained("google-t5/t5-small").save_pretrained(tmp_path / "t5")
    except OSError:
        pytest.skip("needs google-t5/t5-small from the Hugging Face Hub")
    T5Model(T5Config(d_model=8, d_kv=4, d_ff=8, num_heads=2, num_layers=1)).save_pretrained(tmp_path / "t5")
    data, config, said = plant(users=90), fair.TrainConfig(checkpoint=str(tmp_path / "t5")), []

    def interrupt(task, done, total, detail=""):
        if detail.startswith("epoch 3"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fair.train(data, tmp_path / "a", config, interrupt)
    fair.train(data, tmp_path / "a", config)
    fair.train(data, tmp_path / "b", config, lambda task, done, total, detail="": said.append(detail))
    assert same_tensors(tmp_path / "a", tmp_path / "b", "weights.safetensors")
    losses = [float(detail.split(", ")[1].split()[-1]) for detail in said if "validation" in detail]
    assert losses == sorted(losses, reverse=True) and len(losses) > 2
    assert not said[-1].startswith("epoch 40")


def test_the_pretrained_model_trains_and_takes_prompts(plant, tmp_path):
    from huggingface_hub import hf_hub_download

    from recaudit.fair.paper.probes import manual
    from recaudit.fair.paper.train import train_prompt

    try:
        hf_hub_download("google-t5/t5-small", "model.safetensors")
    except OSError:
        pytest.skip("needs google-t5/t5-small from the Hugging Face Hub")
    data, losses = plant(users=45, per_user=4), []
    config = fair.TrainConfig(checkpoint="google-t5/t5-small", epochs=2)
    fair.train(data, tmp_path, config, lambda task, done, total, detail="": losses.append(detail.split()[-1]))
    assert float(losses[-1]) < float(losses[0])
    model = models.load(tmp_path)
    assert_states_are_t5s(model.network)
    (gender,) = read_attributes(model, ["gender"])
    assert train_prompt(model, gender, 1, 1, None, lambda: None).isfinite().all()
    assert np.exp(manual(model, gender, with_history=True)).sum(1) == pytest.approx(1)
    assert fair.recommend(fair.export(tmp_path, tmp_path / "copy")).equals(fair.recommend(tmp_path))
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("seed", range(5))
def test_an_epoch_predicts_each_item_once_from_earlier_items_only(seed):
    rng = np.random.default_rng(seed)
    starts = np.r_[0, np.cumsum(rng.integers(0, 90, 30))]
    histories = Histories(np.arange(starts[-1]), starts, starts[-1])
    windows = histories.windows(*histories.epoch_spans(rng))
    assert sorted(windows.targets[windows.targets != MISSING]) == list(range(starts[-1]))
    given = windows.recent != MISSING
    assert (windows.recent[given] == windows.targets[given] - 1).all()
    own = windows.earlier >= starts[windows.users, None]
    assert ((windows.earlier == MISSING) | (own & (windows.earlier < windows.targets[:, :1]))).all()


@pytest.mark.parametrize(
    "name", ["model.json", "histories.safetensors", "weights.safetensors", "protection.safetensors"]
)
def test_a_damaged_file_is_named(protected, tmp_path, name):
    folder = shutil.copytree(protected, tmp_path / "model")
    (folder / name).write_bytes((folder / name).read_bytes()[:-9])
    with pytest.raises(InputError, match=f"{name} is damaged"):
        fair.recommend(folder, "age")


def test_a_later_format_is_refused(trained, tmp_path):
    path = shutil.copytree(trained, tmp_path / "model") / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 3}))
    with pytest.raises(InputError, match="has format 3"):
        fair.load(path.parent)
