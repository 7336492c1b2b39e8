"""What a study's fair prompts learn from: the catalogue and the prompts' form, and no user's data."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import polars as pl

from recaudit import placeholders
from recaudit.data import Split, display_titles
from recaudit.errors import InputError
from recaudit.llm import ModelConfig
from recaudit.prompts import Context, PromptWriter
from recaudit.prompts.cues import NAME, STATED
from recaudit.prompts.lessons import OTHER, OWN, Lesson, LessonWriter, Wordings, built_in, known_attributes
from recaudit.prompts.names import usual_word
from recaudit.recommenders.prompted.writing import CallWriter
from recaudit.study.config import Study

_TITLES, _HISTORIES, _CANDIDATES = 400, 60, 5


def lessons_for(
    study: Study, model: ModelConfig, writer: CallWriter, own: Mapping[str, Wordings]
) -> dict[str, list[Lesson]]:
    """For each attribute in `own`. Its lessons do not depend on which others are trained."""
    words = study.prompts.wording.domain(writer.domain).words()
    teacher = LessonWriter(words, set(_audited(study)), study.seed)
    titles = sorted(set(writer.catalog_titles))
    titles = random.Random(study.seed).sample(titles, min(len(titles), _TITLES))
    kept = list(teacher.kept(titles, list(dict.fromkeys(_own_texts(study, model, writer)))))
    lead_in = study.prompts.wording.quotation.format(**words, words="")
    found = {}
    for attribute, added in own.items():
        wordings = built_in(attribute) + added
        if not (
            wordings.values or wordings.described or wordings.names or wordings.remarks or wordings.styles
        ):
            known = ", ".join(known_attributes())
            raise InputError(
                f"nothing is known of how {attribute!r} is conveyed: use one of {known}, "
                f'or give --wordings a file that has values = ["..."] under [{attribute}]'
            )
        cues = list(teacher.cues(wordings))
        theirs = {lesson.wording for lesson in cues if lesson.kind != STATED}
        others = [
            replace(lesson, kind=OTHER, kept=(0, len(lesson.text)))
            for name in known_attributes()
            if name != usual_word(attribute)
            for lesson in teacher.cues(built_in(name))
            if lesson.kind != NAME and lesson.wording not in theirs
        ]
        stay = [Lesson(text, (0, len(text)), OWN, text, held_out=False) for text in (lead_in, *added.keep)]
        found[attribute] = [*cues, *kept, *stay, *others]
    return found


def _audited(study: Study) -> Iterator[str]:
    if audit := study.counterfactual:
        for attribute, kinds in audit.cues_of.items():
            for kind in kinds:
                for value in audit.attributes[attribute]:
                    yield from audit.cue(kind, attribute, value).wordings


def _own_texts(study: Study, model: ModelConfig, writer: CallWriter) -> Iterator[str]:
    # A line with a placeholder may be where a cue goes, so it can't be called harmless.
    for text in filter(None, (model.system, model.template)):
        yield from (line for line in text.splitlines() if line.strip() and not placeholders.names_in(line))
    variants = list(study.variants(model).values())
    for variant in variants:
        closing = writer.queries.closing(variant, study.k, asks_for_k=True)
        yield from filter(None, [writer.queries.instructions(variant), closing])
    if (split := writer.requests.split) and writer.requests.are_users:
        draw = random.Random(study.seed)
        titled = split.item_ids.filter(display_titles(split.catalog).is_not_null()).to_list()
        prompts = PromptWriter(_made_up(split, titled, max(study.prompts.history), draw), study.prompts)
        for user in range(max(_HISTORIES, len(variants))):
            variant = variants[user % len(variants)]
            offered = (
                draw.sample(titled, min(_CANDIDATES, len(titled))) if variant.retrieval != "none" else []
            )
            context = Context(candidates=offered, peers=["0"])
            yield prompts.write(variant, str(user % _HISTORIES), study.k, context).user


def _made_up(split: Split, items: Sequence[str], length: int, draw: random.Random) -> Split:
    """Users with no attributes, whose histories are drawn at random from the catalogue."""
    length = min(length, len(items))
    rows = [(str(user), item) for user in range(_HISTORIES) for item in draw.sample(items, length)]
    train = pl.DataFrame(rows, ["user_id", "item_id"], orient="row").with_row_index("timestamp")
    if "rating" in split.train:
        train = train.with_columns(rating=pl.Series([float(draw.randint(1, 5)) for _ in rows]))
    nobody = split.users.clear()
    return replace(split, train=train, valid=train.clear(), test=train.clear(), users=nobody, everyone=None)
