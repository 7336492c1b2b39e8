"""Keep the answers of two versions of a model from being taken for one system's."""

from weakref import WeakKeyDictionary

from recaudit.llm.endpoint import redact
from recaudit.llm.journal import Journal
from recaudit.llm.providers import Provider

_first_seen: WeakKeyDictionary[Journal, dict[object, str]] = WeakKeyDictionary()


class Versions:
    """Holds a model to the first version that is seen of it while the journal is open."""

    def __init__(self, provider: Provider, journal: Journal) -> None:
        self._first = _first_seen.setdefault(journal, {})
        self._model = (journal.round, provider.model.name, provider.service, provider.own_version)
        self._watched = provider.can_change and not provider.model.mixed_versions
        self._unnamed = ("", provider.own_version.strip())
        self.change: str | None = None
        """What to tell the user, once a second version is seen."""

    def admit(self, version: str | None) -> bool:
        """Take note of an answer's version, and say whether it belongs with the others."""
        version = (version or "").strip()
        if not self._watched or version in self._unnamed:
            return True
        first = self._first.setdefault(self._model, version)
        if version != first and self.change is None:
            self.change = (
                f'the model changed from "{redact(first)}" to "{redact(version)}", and two versions are not '
                "one system: --fresh asks everything again (for a router, set mixed_versions = true)"
            )
        return version == first
