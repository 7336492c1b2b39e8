"""Even exposure for one user at a time."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from recaudit import outputs
from recaudit.data import Source, as_catalog, read_text
from recaudit.errors import InputError
from recaudit.rerank.candidates import check_k
from recaudit.rerank.config import Over
from recaudit.rerank.even_exposure import units_of
from recaudit.rerank.search import check_strength
from recaudit.stats.arrays import Ints

FORMAT = 1
_IS_STATE = outputs.marked_by(f'"format": {FORMAT},', '"settings"', '"strength"', '"over"', '"counts"')


class OnlineExposure:
    """Re-ranks each user's candidates against what earlier users were shown. Threads may share one."""

    def __init__(self, catalog: Source, *, strength: float, k: int = 10, over: Over = "items") -> None:
        """`strength` means what it does in `exposure`, which can find one for your aim on a day's traffic."""
        from recaudit.rerank.exposure_kernels import serve

        check_strength(strength)
        check_k(k)
        items = as_catalog(catalog, needs_titles=False)
        self.k, self.strength, self.over = int(k), float(strength), over
        self._serve = serve
        self._code = {item: code for code, item in enumerate(items["item_id"])}
        self._names, self._unit_of = units_of(items, over)
        self._counts = np.zeros(len(self._names))
        self._totals = np.zeros(3)

    def recommend(self, item_ids: Sequence[str], scores: ArrayLike) -> list[str]:
        """The k of `item_ids` to show, best first. They are counted as shown."""
        try:
            positions = np.fromiter(map(self._code.__getitem__, item_ids), np.int64, len(item_ids))
        except KeyError as error:
            raise InputError(
                f"the candidate {error} is not in the catalogue: give ids as text, and load the state with a "
                "catalogue that has it"
            ) from None
        return [item_ids[at] for at in self.choose(positions, scores).tolist()]

    def choose(self, positions: ArrayLike, scores: ArrayLike) -> Ints:
        """`recommend` for items given by their row in the catalogue. Returns indices into `positions`."""
        items, values = np.asarray(positions, np.int64), np.asarray(scores, np.float64)
        if items.shape != values.shape or items.ndim != 1:
            raise InputError(f"there are {items.size} candidates and {values.size} scores: give one for each")
        order = (-values).argsort(kind="stable")
        chosen = self._serve(
            items, values, order, self._unit_of, self._counts, self._totals, self.k, self.strength
        )
        if len(chosen) and chosen[0] < 0:
            raise InputError("a candidate is outside the catalogue or has no finite score: leave it out")
        return chosen

    def forget(self, share: float = 0.5) -> None:
        """Drop a share of the past, so that recent exposure counts for more. Call it daily, say."""
        if not 0 <= share <= 1:
            raise InputError(f"share is {share}: it must be between 0 and 1")
        self._counts *= 1 - share
        self._totals *= 1 - share

    def save(self, path: str | Path) -> None:
        """Write the settings and counts as JSON, in one step. Only an earlier state is replaced."""
        outputs.guard([Path(path)], _IS_STATE, option="path")
        shown = np.flatnonzero(self._counts)
        state = {
            "format": FORMAT,
            "settings": {"k": self.k, "strength": self.strength, "over": self.over},
            "counts": list(zip(self._names.gather(shown), self._counts[shown].tolist(), strict=True)),
            "totals": self._totals.tolist(),
        }
        outputs.write_text(Path(path), json.dumps(state))

    @classmethod
    def load(cls, path: str | Path, catalog: Source) -> Self:
        """Carry on from a saved state. The catalogue may have changed: new items start as never shown."""
        text = read_text(path)
        try:
            state = json.loads(text)
            if state["format"] != FORMAT:
                raise InputError(f"{path} has format {state['format']}, not {FORMAT}: update recaudit")
            online = cls(catalog, **state["settings"])
            counts = dict(state["counts"])
            online._counts[:] = [counts.get(name, 0) for name in online._names]
            online._totals[:] = state["totals"]
        except InputError:
            raise
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path} is not a state that OnlineExposure saved: name another file") from None
        return online
