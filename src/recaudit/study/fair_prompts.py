"""`recaudit fair prompts`: training a study's local chat model to hide attributes."""

import hashlib
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from recaudit import outputs
from recaudit.data import read_toml
from recaudit.errors import InputError
from recaudit.fair.serve.choices import attribute_names
from recaudit.llm import ModelConfig
from recaudit.llm.local import LocalModel
from recaudit.llm.local.gates import store
from recaudit.progress import Progress, silent
from recaudit.prompts.lessons import KEPT, OTHER, OWN, PROMPT, TITLE, Lesson, Wordings
from recaudit.recommenders.prompted.writing import CallWriter
from recaudit.settings import validated
from recaudit.stats.intervals import mean_interval
from recaudit.study.config import Study
from recaudit.study.lessons import lessons_for
from recaudit.study.setup import prepare
from recaudit.study.studyfile import StudySource, load_study

if TYPE_CHECKING:
    from recaudit.llm.local.gates.gate import Gate
    from recaudit.llm.local.gates.training import States

VALIDATION = pl.Schema(
    dict.fromkeys(("attribute", "aim", "kind"), pl.String)
    | {"wordings": pl.Int64}
    | dict.fromkeys(("share", "low", "high"), pl.Float64)
)
_STAYING = (KEPT, TITLE, PROMPT, OTHER)
_WEIGHTS = {KEPT: 3.0, PROMPT: 0.5, OWN: 0.3, OTHER: 0.5, "remark": 2.0}
"""How often each kind of lesson is drawn, beside 1 for the rest. Within a kind, wordings weigh alike."""
_SCRATCH = f"{outputs.DRAFT}reading"


class _Training(NamedTuple):
    seed: int
    steps: int | None

    def origin(self, lessons: Sequence[Lesson]) -> str:
        """A gate with this origin need not be trained again."""
        return hashlib.sha256(f"{(self.seed, lessons)}{self.steps or ''}".encode()).hexdigest()


def fair_prompts(
    study: StudySource,
    attributes: str | Iterable[str],
    out: str | Path,
    *,
    model: str | None = None,
    wordings: str | Path | Mapping[str, Any] | None = None,
    steps: int | None = None,
    progress: Progress = silent,
) -> pl.DataFrame:
    """Train a gate for each attribute into the folder `out`. Call it again to resume, or to add attributes.

    `model` is the name of one of the study's local models, if it has several. `wordings` are your own, as a
    TOML file or the same tables. Returns the validation: for each kind of text, the share of wordings that
    were not trained on in which exactly the right words were hidden.
    """
    if steps is not None and steps < 1:
        raise InputError(f"steps is {steps}: give 1 or more, or leave it out")
    settings, out = load_study(study), Path(out)
    own, config = _wordings(attribute_names(attributes), wordings), _model(settings, model)
    paths = {name: store.path_of(out, name) for name in own}
    outputs.guard(paths.values(), store.is_ours, inputs=[study, wordings, *settings.inputs])
    local = LocalModel(config)
    lessons = lessons_for(settings, config, _writer(settings, progress), own)
    training = _Training(settings.seed, steps)
    origins = {name: training.origin(one) for name, one in lessons.items()}
    about = {"model": Path(config.model).name, "version": local.checkpoint.version}
    with outputs.locked(out):
        earlier = {path: store.read(path).notes for path in sorted(out.glob(f"[!.]*{store.SUFFIX}"))}
        for path in (path for path, notes in earlier.items() if notes["version"] != about["version"]):
            raise InputError(f"{path} is for another model, or another version of it: choose another --out")
        due = {n: lessons[n] for n in own if earlier.get(paths[n], {}).get("origin") != origins[n]}
        for name, gate, validation in _trained(local, due, training, out, progress):
            notes = {"attribute": name, **about, "origin": origins[name], "validation": validation}
            store.write(paths[name], gate, notes)
        shutil.rmtree(out / _SCRATCH, ignore_errors=True)
        rows = [(name, *row) for name, path in paths.items() for row in store.read(path).notes["validation"]]
    return pl.DataFrame(rows, VALIDATION, orient="row")


def _wordings(names: Sequence[str], source: str | Path | Mapping[str, Any] | None) -> dict[str, Wordings]:
    if not names or not all(name.replace("-", "_").isidentifier() for name in names):
        raise InputError("name the attributes to hide in letters and digits, such as gender,age")
    label = "wordings" if isinstance(source, Mapping) else str(source)
    tables = read_toml(Path(source)) if isinstance(source, str | Path) else source or {}
    for name in (name for name in tables if name not in names):
        raise InputError(f"{label} has {name}, which is not among the attributes: add it there, or remove it")
    return {name: validated(Wordings, tables.get(name, {}), f"{label}, [{name}]") for name in names}


def _model(study: Study, name: str | None) -> ModelConfig:
    local = {one.name: study.settled(one) for one in study.models if one.provider == "local"}
    if not local:
        raise InputError(
            'fair prompts read a model\'s own states: give the study one with provider = "local"'
        )
    if name is None and len({(one.model, one.revision) for one in local.values()}) == 1:
        return next(iter(local.values()))
    if name not in local:
        raise InputError(f"say which local model to train for, with --model: one of {', '.join(local)}")
    return local[name]


def _writer(study: Study, progress: Progress) -> CallWriter:
    """The study may already name the fair prompts that are about to be trained."""
    plain = [model.model_copy(update={"fair_prompts": None}) for model in study.models]
    _, asker = prepare(study.model_copy(update={"models": plain}), progress)
    assert asker
    return asker.writer


def _trained(
    model: LocalModel,
    lessons: Mapping[str, Sequence[Lesson]],
    training: _Training,
    out: Path,
    progress: Progress,
) -> Iterator[tuple[str, "Gate", list[tuple[Any, ...]]]]:
    """A first gate is validated on the wordings that it was denied. The one that is kept learns from all."""
    from recaudit.llm.local.gates.training import labelled, read_all

    if not lessons:
        return
    wanted = (
        one.sentence for own in lessons.values() for each in own for one in labelled(each.text, each.kept)
    )
    try:
        states = read_all(model.network, model.checkpoint, wanted, out / _SCRATCH, progress)
    except FloatingPointError as error:
        raise InputError(
            f'model "{model.config.name}" has states that are not numbers in {model.dtype}: '
            'check its files, or set dtype = "float32"'
        ) from error
    for name, own in lessons.items():
        task = f"Training the gate for {name}"
        progress(task, 0, 2)
        trial = _fitted([one for one in own if not one.held_out], states, training)
        progress(task, 1, 2)
        yield name, _fitted(own, states, training), list(_validation(trial, own, states, training.seed))
        progress(task, 2, 2)


def _fitted(lessons: Sequence[Lesson], states: "States", training: _Training) -> "Gate":
    from recaudit.llm.local.gates.training import fit, labelled

    of_wording = Counter((one.kind, one.wording) for one in lessons)
    of_kind = Counter(kind for kind, _ in of_wording)
    weighted = [
        (sentence, _WEIGHTS.get(one.kind, 1.0) / of_kind[one.kind] / of_wording[one.kind, one.wording])
        for one in lessons
        for sentence in labelled(one.text, one.kept)
    ]
    return fit([sentence for sentence, _ in weighted], [weight for _, weight in weighted], states, *training)


def _validation(
    gate: "Gate", lessons: Sequence[Lesson], states: "States", seed: int
) -> Iterator[tuple[Any, ...]]:
    from recaudit.llm.local.gates.training import labelled

    right: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for lesson in (one for one in lessons if one.held_out):
        verdicts = (
            tuple(gate.hides(one.sentence, states[one.sentence])) == one.hidden
            for one in labelled(lesson.text, lesson.kept)
        )
        right[lesson.kind][lesson.wording].append(all(verdicts))
    for kind, by_wording in right.items():
        shares = np.array([np.mean(own) for own in by_wording.values()])
        figures = mean_interval(shares, (0, 1), seed) or (float(shares.mean()), None, None)
        yield "left alone" if kind in _STAYING else "hidden", kind, len(shares), *figures
