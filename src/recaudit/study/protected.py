"""A study's systems that hide attributes: the data to train them on, and what to set them against."""

from collections.abc import Iterable
from dataclasses import replace

from recaudit import data
from recaudit.data import Dataset
from recaudit.errors import InputError
from recaudit.recommenders import Recommender
from recaudit.recommenders.prompted.system import Prompted
from recaudit.recommenders.up5 import Up5
from recaudit.study.studyfile import StudySource, load_study


def training_data(source: StudySource) -> Dataset:
    """The training part of a study's data, for `fair.train`."""
    study = load_study(source)
    if not study.data.has_interactions:
        raise InputError("the study has no interactions to train on: give [data] some")
    split = data.load_split(study.data, study.folder, study.seed)
    about = (split.name, split.domain, split.repeat_consumption, split.notes)
    return Dataset(split.catalog, split.train, split.users, *about)


def pair_with_unprotected(recommenders: Iterable[Recommender]) -> None:
    """Give each system that hides something the name of one that differs from it in that alone."""
    known = [(one, _apart_from_hiding(one)) for one in recommenders if isinstance(one, Up5 | Prompted)]
    for one, settings in known:
        twins = (other.system.name for other, same in known if same == settings and not other.system.hides)
        if one.system.hides:
            one.system = replace(one.system, unprotected=next(twins, None))


def _apart_from_hiding(one: Up5 | Prompted) -> object:
    if isinstance(one, Up5):
        return one.path
    return one.model.model_dump(exclude={"name", "fair_prompts", "hide", "choices"}), one.variant
