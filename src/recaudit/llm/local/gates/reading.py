"""What the frozen model makes of each word of a sentence."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import layer_norm
from torch.nn.utils.rnn import pad_sequence

from recaudit.llm.local.checkpoint import Checkpoint
from recaudit.llm.local.gates.sentences import Sentence

_DEPTHS = (0.0, 0.25, 0.5, 0.75)


@torch.no_grad()
def word_states(model: Any, checkpoint: Checkpoint, batch: Sequence[Sentence]) -> list[Tensor]:
    """For each sentence, words × features: the states at four depths, averaged over a word's tokens."""
    encoded = iter(checkpoint.encode([word for sentence in batch for word in sentence], plain=True))
    unknown = [checkpoint.tokenizer.unk_token_id or 0]
    tokens = [[next(encoded) or unknown for _ in sentence] for sentence in batch]
    # The first token of a row is the attention's sink, and its states say nothing of it.
    [opening] = checkpoint.encode(["User:"])
    rows = [torch.tensor([*opening, *(token for word in own for token in word)]) for own in tokens]
    # No token reads what follows it, so padding on the right needs no mask.
    ids = pad_sequence(rows, batch_first=True).to(model.device)
    layers = model.base_model(input_ids=ids, output_hidden_states=True, use_cache=False).hidden_states
    chosen = [layers[round(depth * (len(layers) - 1))].float() for depth in _DEPTHS]
    states = torch.cat([layer_norm(one, one.shape[-1:]) for one in chosen], -1).cpu()
    found = []
    for own, row in zip(tokens, states, strict=True):
        edges = list(accumulate(map(len, own), initial=len(opening)))
        found.append(torch.stack([row[low:high].mean(0) for low, high in pairwise(edges)]))
    if not all(one.isfinite().all() for one in found):
        raise FloatingPointError
    return found
