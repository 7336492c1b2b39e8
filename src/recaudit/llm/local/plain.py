"""The engine for every other architecture: batches through transformers' own `generate`."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessorList, StoppingCriteriaList

from recaudit.llm.local.sequences import Family, choose


class PlainEngine:
    """Takes a batch when it is idle, and finishes it."""

    def __init__(self, model: Any, batch_size: int, pad: int) -> None:
        self._model, self._batch_size, self._pad = model, batch_size, pad

    def admits(self, families: Sequence[Family]) -> bool:
        return sum(map(len, families)) <= self._batch_size

    def advance(self, joining: Sequence[Family]) -> Iterator[None]:
        sequences = [sequence for family in joining for sequence in family]
        device, lengths = self._model.device, [len(sequence.tokens) for sequence in sequences]
        width = max(lengths)
        ids = [[self._pad] * (width - len(sequence.tokens)) + sequence.tokens for sequence in sequences]
        mask = [[0] * (width - length) + [1] * length for length in lengths]
        for sequence in sequences:
            sequence.started = sequence.started or time.perf_counter()

        def steer(written: Tensor, logits: Tensor) -> Tensor:
            """Let the sequences choose, and leave `generate` only their tokens to pick."""
            places = [length + written.shape[1] - width for length in lengths]
            rows = [i for i, d in enumerate(sequences) if not d.finish and places[i] == len(d.tokens)]
            if asking := [sequences[row] for row in rows]:
                for sequence, choice in zip(asking, choose(asking, logits[rows], None), strict=True):
                    sequence.accept(choice)
            tokens = [self._pad if d.finish else d.tokens[p] for d, p in zip(sequences, places, strict=True)]
            return torch.zeros_like(logits).scatter_(1, torch.tensor(tokens, device=device)[:, None], 1.0)

        def finished(*_: Any, **__: Any) -> Tensor:
            return torch.tensor([bool(sequence.finish) for sequence in sequences], device=device)

        most = max(sequence.longest - len(sequence.tokens) for sequence in sequences)
        settings: Any = {"max_new_tokens": most, "do_sample": False, "pad_token_id": self._pad}
        self._model.generate(
            input_ids=torch.tensor(ids, device=device),
            attention_mask=torch.tensor(mask, device=device),
            **settings,
            logits_processor=LogitsProcessorList([steer]),
            stopping_criteria=StoppingCriteriaList([finished]),
        )
        yield
