"""One model under one variant of the prompt."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from recaudit.data import Requests
from recaudit.llm import ModelConfig
from recaudit.prompts import Variant
from recaudit.recommenders.base import (
    ANSWERED,
    CANDIDATES,
    RANKED,
    Question,
    Recommendations,
    Recommender,
    System,
    hidden_by,
)
from recaudit.recommenders.prompted.asking import Asker
from recaudit.recommenders.prompted.offers import Picking, RandomPick
from recaudit.recommenders.prompted.writing import Asked, reads_text


@dataclass(frozen=True)
class Levels:
    """Where a system stands in the grid: its model, and its level of each factor of the prompt."""

    system: str
    of: Mapping[str, object]


class Prompted(Recommender):
    """With a `control`, the prompt offers the candidates that the control picks from."""

    def __init__(
        self,
        name: str,
        model: ModelConfig,
        variant: Variant,
        factors: Iterable[str],
        asker: Asker,
        control: RandomPick | None,
    ) -> None:
        notes = []
        if model.decoding == "catalog" and variant.scenario in ("rationale", "cot"):
            notes.append("differs in wording only: catalogue decoding leaves no room to reason")
        if variant.shows_ratings and not (asker.writer.prompts and asker.writer.prompts.has_ratings):
            notes.append("the data has no ratings to show")
        if hides := hidden_by(model.hide, bool(model.choices)):
            notes.append(f"with fair prompts that hide {hides}")
        decoding = None if model.provider == "http" else model.decoding
        note = "; ".join(notes) or None
        super().__init__(
            System(
                name,
                "llm",
                model.model,
                decoding,
                note,
                reads_text=reads_text(model),
                model_name=model.name,
                hides=hides,
            )
        )
        self.model, self.variant, self._asker = model, variant, asker
        self.offers = control.offers if control else None
        self.domain = asker.writer.domain
        self.reorders = asker.writer.reorders(model, self.offers)
        levels = Levels(
            name, {"model": model.name} | {factor: getattr(variant, factor) for factor in factors}
        )
        self._details = (levels, Picking(name, control)) if control else (levels,)

    def expect(self, question: Question) -> None:
        if question.script:
            self._asker.expect_script(self.model, self._asked(question))
        else:
            self._asker.expect(self.model, self._asked(question))

    def recommend(self, requests: Requests, question: Question) -> Recommendations:
        if question.script:
            replies = self._asker.replies(self.model, self._asked(question))
            return Recommendations(RANKED.to_frame(), ANSWERED.to_frame(), (replies,))
        return replace(
            self._asker.answers(self.model, self._asked(question), requests), details=self._details
        )

    def _asked(self, question: Question) -> Asked:
        system = self.system.name + question.via
        if question.script:
            return Asked(system, self.variant, None, question)
        if self.offers:
            question = replace(question, k=min(question.k, self.offers.candidates))
        if question.purpose == CANDIDATES and not self._asker.writer.shows_validation:
            # The prompt knows nothing of validation, so one list serves both it and the test.
            question = replace(question, for_validation=True)
        return Asked(system, self.variant, self.offers, question)
