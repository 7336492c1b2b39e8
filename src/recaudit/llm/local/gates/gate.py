"""The adapter: from the frozen model's states of a sentence's words, which of them to hide."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from recaudit.llm.local.gates.sentences import Sentence, clause_starts

WIDTH = 64
_SWITCH, _SWITCH_AT_CLAUSE = 10.0, 2.0
"""In log-odds, the price of each edge between hidden and shown words. Half a cue would still be a cue."""
_LEAN = 2.0
"""Added to each word's log-odds, since a cue that is missed costs more than a word that is lost."""


class Gate(nn.Module):
    """The states look only backwards, so a recurrent layer tells each word of those that follow it."""

    mean: Tensor
    spread: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))
        self.narrow = nn.Linear(features, WIDTH)
        self.context = nn.GRU(WIDTH, WIDTH // 2, batch_first=True, bidirectional=True)
        self.score = nn.Linear(WIDTH, 1)
        self.drop = nn.Dropout(0.3)

    def forward(self, batch: Sequence[Tensor]) -> Tensor:
        """The log-odds that each word, of all the sentences in turn, belongs to a cue."""
        lengths = [len(one) for one in batch]
        words = self.narrow(self.drop((torch.cat(list(batch)) - self.mean) / self.spread))
        padded = pad_sequence(list(self.drop(words).split(lengths)), batch_first=True)
        packed = pack_padded_sequence(padded, lengths, batch_first=True, enforce_sorted=False)
        read, counts = pad_packed_sequence(self.context(packed)[0], batch_first=True)
        odds: Tensor = self.score(read[torch.arange(read.shape[1]) < counts[:, None]])
        return odds[:, 0]

    @torch.no_grad()
    def hides(self, sentence: Sentence, states: Tensor) -> list[bool]:
        """For each word of one sentence: the likeliest labelling, by Viterbi's algorithm."""
        paths: list[tuple[float, list[bool]]] = [(0.0, []), (0.0, [])]
        for odds, opens in zip(
            (self([states.float()]) + _LEAN).tolist(), clause_starts(sentence), strict=True
        ):
            switch = _SWITCH_AT_CLAUSE if opens else _SWITCH
            (shown, if_shown), (hidden, if_hidden) = paths
            to_shown = max((shown, if_shown), (hidden - switch, if_hidden))
            to_hidden = max((hidden, if_hidden), (shown - switch, if_shown))
            paths = [(to_shown[0], [*to_shown[1], False]), (to_hidden[0] + odds, [*to_hidden[1], True])]
        return max(paths)[1]
