"""Fitting a gate to texts whose cues are known. The model is only read, so no gradient passes through it."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load, save
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from recaudit import outputs
from recaudit.llm.local.checkpoint import Checkpoint
from recaudit.llm.local.gates.gate import Gate
from recaudit.llm.local.gates.reading import word_states
from recaudit.llm.local.gates.sentences import Sentence, Span, sentences
from recaudit.progress import Progress

States = Mapping[Sentence, Tensor]

_WORDS_A_PASS, _PASSES_A_FILE = 400, 16
_STEPS, _BATCH, _RATE, _DECAY = 500, 32, 4e-4, 0.1
_MOST_WORDS = 40
"""Of one sentence at a step. A stretch of a history teaches as much as the whole."""


class Labelled(NamedTuple):
    sentence: Sentence
    hidden: tuple[bool, ...]


def labelled(text: str, kept: Span) -> Iterator[Labelled]:
    """The sentences of a text in which all but the part `kept` is a cue."""
    for sentence, spans in sentences(text):
        yield Labelled(sentence, tuple(not kept[0] <= low < kept[1] for low, _ in spans))


def read_all(
    model: Any, checkpoint: Checkpoint, wanted: Iterable[Sentence], scratch: Path, progress: Progress
) -> States:
    """What is read is kept in the folder `scratch`, where an interrupted run finds it again."""
    ordered = sorted(set(wanted), key=lambda sentence: (len(sentence), sentence))
    passes: list[list[Sentence]] = [[]]
    for sentence in ordered:
        if passes[-1] and len(sentence) * (len(passes[-1]) + 1) > _WORDS_A_PASS:
            passes.append([])
        passes[-1].append(sentence)
    states: dict[Sentence, Tensor] = {}
    for start in range(0, len(passes), _PASSES_A_FILE):
        batches = passes[start : start + _PASSES_A_FILE]
        origin = json.dumps([checkpoint.version, str(model.dtype), batches])
        path = scratch / hashlib.sha256(origin.encode()).hexdigest()[:32]
        if not path.exists():
            read = []
            for done, batch in enumerate(batches, start):
                progress("Reading the lessons", done, len(passes))
                read += word_states(model, checkpoint, batch)
            with outputs.replacing(path) as draft:
                draft.write_bytes(save({"states": torch.cat(read).half()}))
        own = [sentence for batch in batches for sentence in batch]
        parts = torch.split(load(path.read_bytes())["states"], list(map(len, own)))
        states.update(zip(own, parts, strict=True))
    progress("Reading the lessons", len(passes), len(passes))
    return states


def fit(
    lessons: Sequence[Labelled], weights: Sequence[float], states: States, seed: int, steps: int | None
) -> Gate:
    """Each step draws sentences in proportion to their `weights`."""
    chances, steps = torch.tensor(weights), steps or _STEPS
    with torch.random.fork_rng([]), torch.enable_grad():
        torch.manual_seed(seed)
        typical = torch.cat([states[lessons[at].sentence] for at in chances.multinomial(512, True)]).float()
        gate = Gate(typical.shape[1])
        gate.mean, gate.spread = typical.mean(0), typical.std(0) + 1e-3
        optimiser = torch.optim.AdamW(gate.parameters(), _RATE, weight_decay=_DECAY)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
        for _ in range(steps):
            batch, hidden = [], list[bool]()
            for at in chances.multinomial(_BATCH, True).tolist():
                sentence, labels = lessons[at]
                start = int(torch.randint(max(len(sentence) - _MOST_WORDS, 0) + 1, ()))
                batch.append(states[sentence][start : start + _MOST_WORDS].float())
                hidden += labels[start : start + _MOST_WORDS]
            optimiser.zero_grad()
            loss = binary_cross_entropy_with_logits(gate(batch), torch.tensor(hidden).float())
            torch.autograd.backward(loss)
            optimiser.step()
            schedule.step()
    return gate.eval()
