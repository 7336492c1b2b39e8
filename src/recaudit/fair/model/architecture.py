"""The two sizes of the recommender, before training."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import polars as pl
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoConfig, AutoTokenizer, T5Config, T5Model

from recaudit.errors import InputError
from recaudit.fair.config import Task
from recaudit.fair.model.network import QUESTION, WORDING, Network

_EMBEDDING_SCALE = 0.3
_MOST_VALUES = 200
_OWN_WORDS = ("<pad>", "<unk>", *WORDING.values())


def compact(
    task: Task, items: int, users: int, width: int, attributes: Mapping[str, Sequence[str | None]]
) -> Network:
    """A small T5 with random weights, whose words are its prompts' and the probes' questions and answers."""
    texts = [QUESTION.format(attribute=name) for name in attributes]
    for values in attributes.values():
        texts += [value for value, _ in Counter(filter(None, values)).most_common(_MOST_VALUES)]
    words = dict.fromkeys([*_OWN_WORDS, *" ".join(texts).split()])
    config = T5Config(
        vocab_size=len(words) + items,
        d_model=width,
        d_kv=width // 2,
        d_ff=2 * width,
        num_heads=2,
        num_layers=1,
        num_decoder_layers=2,
        dropout_rate=0.0,
    )
    t5 = T5Model(config)
    with torch.no_grad():
        for name, weight in t5.named_parameters():
            # Each block starts near the identity, and the decoder by looking at the latest items.
            if name.endswith((".o.weight", ".wo.weight")):
                weight.mul_(0.2)
            elif name.startswith("decoder") and "relative_attention_bias" in name:
                weight.copy_(-torch.arange(len(weight))[:, None] * torch.tensor([0.3, 0.03]))
        t5.shared.weight *= _EMBEDDING_SCALE
    return Network(t5, _tokenizer(words), task, items, users)


def pretrained(task: Task, titles: pl.Series, users: int, checkpoint: str) -> Network:
    """A pretrained T5. Each item's token starts as the mean of its title's words."""
    try:
        if AutoConfig.from_pretrained(checkpoint).model_type != "t5":
            raise ValueError("it is not a T5")
        t5 = T5Model.from_pretrained(checkpoint, use_safetensors=True, dtype=torch.float32)
        tokenizer = AutoTokenizer.from_pretrained(checkpoint).backend_tokenizer
    except (OSError, ValueError, ImportError) as error:
        raise InputError(
            f"checkpoint {checkpoint!r} can't be loaded ({str(error).strip().splitlines()[0]}): "
            "name a T5 with safetensors weights, such as google-t5/t5-small"
        ) from error
    words = t5.config.vocab_size
    t5.resize_token_embeddings(words + len(titles), mean_resizing=False)
    with torch.no_grad():
        table = t5.shared.weight
        table[words:] = torch.stack(
            [table[text.ids].mean(0) for text in tokenizer.encode_batch(list(titles))]
        )
    return Network(t5, tokenizer, task, len(titles), users)


def for_serving(network: Network) -> Tokenizer:
    """The tokenizer without the words that it got from the data. A pretrained one has none.

    Those are attributes' values, however rare, in an order that can reveal which user has which.
    """
    return network.tokenizer if network.is_pretrained else _tokenizer(_OWN_WORDS)


def _tokenizer(words: Iterable[str]) -> Tokenizer:
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return tokenizer
