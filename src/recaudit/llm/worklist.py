"""Which of a model's requests the journal has answered. Temporary tables keep the memory flat."""

import json
import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import count, pairwise
from typing import NamedTuple, TypeVar, overload

from rapidfuzz.distance import Prefix

from recaudit.errors import IncompleteError
from recaudit.llm.journal import ANSWER_COLUMNS, Batch, Journal, read_answer
from recaudit.llm.messages import Answer, Request
from recaudit.llm.providers import Caller, Provider
from recaudit.llm.rooms import marked, template_opens
from recaudit.llm.versions import Versions

T = TypeVar("T")

_PAGE = 512
_EVIDENCE = 50
# A message's opening is hashed at each of these lengths, so that sorting brings shared prefixes together.
_PREFIX_LENGTHS = (256, 1024, 4096, None)
_HASH_BYTES = 4
_table_numbers = count()
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


class Item(NamedTuple):
    """A distinct request that has no answer."""

    key: bytes
    position: int
    shared: int
    """How many of its first messages another such request also begins with."""


class Spending(NamedTuple):
    """What one request took, over all its attempts. Requests that share a call have the same `key`."""

    key: bytes
    calls: int
    input_tokens: int
    output_tokens: int
    dollars: float | None
    """As the service reported, or as estimated from an answer that came with no report."""
    unreported: float
    """The most that calls with no report can have cost besides."""


# An answer that has no reported call, such as a local model's, stands for its own.
_SPENDING = """
WITH guessed AS (SELECT key FROM answers WHERE estimated), paid AS (
    SELECT key, total(cost) AS charged, sum(known AND (input_tokens OR outcome = 'answered')) AS calls,
        sum(input_tokens * known) AS given, sum(output_tokens * known) AS made,
        total(cost * known) AS dollars, max(known AND cost ISNULL) AS unpriced
    FROM (SELECT *, overrun NOTNULL AND NOT (outcome = 'answered' AND key IN guessed) AS known FROM calls)
    WHERE key IN (SELECT key FROM {table}) GROUP BY key
)
SELECT key, ifnull(calls, 0) + own, ifnull(given, 0) + ifnull(own * input_tokens, 0),
    ifnull(made, 0) + ifnull(own * output_tokens, 0),
    CASE WHEN unpriced OR (own AND cost ISNULL) THEN NULL
        ELSE ifnull(dollars, 0.0) + ifnull(own * cost, 0) END,
    max(ifnull(round(charged - dollars - ifnull(own * cost, 0), 12), 0.0), 0.0)
FROM (
    SELECT *, text NOTNULL AND (estimated OR charged ISNULL) AS own
    FROM {table} LEFT JOIN paid USING (key) LEFT JOIN answers USING (key)
) ORDER BY position
"""


class _Lazy(Sequence[T]):
    """A sequence whose elements are fetched one at a time."""

    def _fetch(self, index: int) -> T:
        raise NotImplementedError

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        chosen = range(len(self))[index]
        return self._fetch(chosen) if isinstance(chosen, int) else [self._fetch(one) for one in chosen]


class Worklist(_Lazy[Request]):
    """As a sequence, the distinct requests that were still to send at the last `refresh`."""

    def __init__(self, provider: Provider, requests: Sequence[Request], journal: Journal) -> None:
        self.provider, self.requests, self.journal = provider, requests, journal
        number = next(_table_numbers)
        self.table, self._pending = f"requests_{number}", f"pending_{number}"
        rows = (
            (position, _key(provider, request, journal.round), _prefix(request))
            for position, request in enumerate(requests)
        )
        with journal.transaction():
            journal.db.execute(f"CREATE TEMP TABLE {self.table} (position INTEGER PRIMARY KEY, key, prefix)")
            journal.db.execute(f"CREATE TEMP TABLE {self._pending} (key, position, prefix)")
            journal.db.executemany(f"INSERT INTO {self.table} VALUES (?, ?, ?)", rows)
        self.distinct: int = journal.value(f"SELECT count(DISTINCT key) FROM {self.table}")
        self.refresh()

    def refresh(self, *, failed_before: float = float("inf"), scattered: bool = False) -> None:
        """Find what is left, less what was given up on since `failed_before`.

        Requests that failed in earlier runs go last, so that they cannot hold up the rest. If `scattered`,
        those that open alike are not kept together.
        """
        db = self.journal.db
        with self.journal.transaction():
            db.execute(f"DELETE FROM {self._pending}")
            self._length = db.execute(
                f"INSERT INTO {self._pending} SELECT key, min(position), prefix "
                f"FROM {self.table} LEFT JOIN failures USING (key) "
                "WHERE key NOT IN (SELECT key FROM answers) AND coalesce(time, 0) < ? "
                "AND key NOT IN (SELECT key FROM calls WHERE batch IS NOT NULL AND outcome IS NULL) "
                f"GROUP BY key ORDER BY time, {'key' if scattered else 'prefix'}, min(position)",
                (failed_before,),
            ).rowcount

    def answered(self) -> int:
        """How many distinct requests have an answer now."""
        query = f"SELECT count(DISTINCT key) FROM {self.table} WHERE key IN (SELECT key FROM answers)"
        return int(self.journal.value(query))

    def finished(self) -> list[str]:
        """Some of the answers that a server let end by themselves."""
        query = (
            f"SELECT text FROM {self.table} JOIN answers USING (key) WHERE finish = 'stop' LIMIT {_EVIDENCE}"
        )
        return [text for (text,) in self.journal.db.execute(query)]

    def endings(self) -> sqlite3.Cursor:
        """The key, `finish`, `finish_reason` and text of each answer."""
        columns = "key, finish, coalesce(finish_reason, ''), text"
        return self.journal.db.execute(f"SELECT {columns} FROM {self.table} JOIN answers USING (key)")

    def versions(self) -> dict[str | None, int]:
        """How many requests each version of the model has answered, the earliest version first."""
        query = (
            f"SELECT model_version, count(*) FROM {self.table} JOIN answers USING (key) "
            "GROUP BY model_version ORDER BY min(answers.rowid)"
        )
        return dict(self.journal.db.execute(query))

    def __len__(self) -> int:
        return self._length

    def _row(self, index: int) -> tuple[bytes, int]:
        query = f"SELECT key, position FROM {self._pending} WHERE rowid = ?"
        key, position = self.journal.db.execute(query, (index + 1,)).fetchone()
        return key, position

    def _fetch(self, index: int) -> Request:
        return self.requests[self._row(index)[1]]

    def key(self, index: int) -> bytes:
        return self._row(index)[0]

    def positions_in(self, batch: Batch) -> dict[bytes, int]:
        """Where each request that `batch` has yet to answer stands among all the requests."""
        query = (
            f"SELECT key, position FROM {self.table} "
            "WHERE key IN (SELECT key FROM calls WHERE batch = ? AND outcome IS NULL)"
        )
        return dict(self.journal.db.execute(query, (batch.name,)))

    def in_sending_order(self) -> Iterator[Item]:
        """Page by page: the first request with each shared prefix, then those that can find it cached."""
        query = (
            f"SELECT key, position, prefix FROM {self._pending} WHERE rowid > ? ORDER BY rowid LIMIT {_PAGE}"
        )
        for start in range(0, len(self), _PAGE):
            rows = self.journal.db.execute(query, (start,)).fetchall()
            prefixes = [prefix for *_, prefix in rows]
            common = [0, *(Prefix.similarity(*pair) // _HASH_BYTES for pair in pairwise(prefixes)), 0]
            for index in sorted(range(len(rows)), key=lambda index: common[index + 1] <= common[index]):
                key, position, _ = rows[index]
                yield Item(key, position, max(common[index], common[index + 1]) // len(_PREFIX_LENGTHS))


class Answers(_Lazy[Answer | None]):
    """Each request's answer, or None. They are read from the journal, which must stay open meanwhile.

    An answer from another version of the model than the first is None too.
    """

    missing: dict[str, int]
    """How many requests lack an answer for each reason, the commonest first."""
    stopped: str | None
    """Why the run ended early, if it did."""
    can_change: bool
    """Whether the model can change without its journal keys changing."""

    def __init__(self, worklist: Worklist, since: float, stopped: str | None, versions: Versions) -> None:
        self._others = {
            name: count for name, count in worklist.versions().items() if not versions.admit(name)
        }
        self._name = worklist.provider.model.name
        self._journal = worklist.journal
        self._opens = isinstance(worklist.provider, Caller) and template_opens(worklist.finished())
        self._length, self._distinct = len(worklist.requests), worklist.distinct
        self._table = worklist.table
        self._select = f"SELECT {ANSWER_COLUMNS} FROM {worklist.table} LEFT JOIN answers USING (key)"
        self.stopped = stopped = versions.change or stopped
        self.can_change = worklist.provider.can_change
        reasons = (
            f"SELECT coalesce(CASE WHEN time >= ? THEN reason END, ?) AS why, count(*) FROM {worklist.table} "
            "LEFT JOIN failures USING (key) WHERE key NOT IN (SELECT key FROM answers) "
            "GROUP BY why"
        )
        otherwise = stopped or "the model returned no answer"
        missing = Counter(dict(self._journal.db.execute(reasons, (since, otherwise))))
        if versions.change:
            missing[versions.change] += sum(self._others.values())
        self._resumes = worklist.provider.resumes and not versions.change
        self.missing = dict(missing.most_common())

    def __len__(self) -> int:
        return self._length

    def _between(self, start: int, stop: int) -> list[Answer | None]:
        query = f"{self._select} WHERE position >= ? AND position < ? ORDER BY position"
        with self._journal.guarded():
            rows = self._journal.db.execute(query, (start, stop)).fetchall()
        answers = (None if row[0] is None else marked(read_answer(row), self._opens) for row in rows)
        return [None if answer and answer.model_version in self._others else answer for answer in answers]

    def _fetch(self, index: int) -> Answer | None:
        return self._between(index, index + 1)[0]

    def __iter__(self) -> Iterator[Answer | None]:
        for start in range(0, len(self), _PAGE):
            yield from self._between(start, start + _PAGE)

    def spending(self) -> Iterator[Spending]:
        """For each request, answered or not."""
        with self._journal.guarded():
            yield from map(Spending._make, self._journal.db.execute(_SPENDING.format(table=self._table)))

    def replays(self) -> tuple[list[float], int]:
        """When each distinct answer from an earlier run was given, and the number of distinct requests."""
        query = f"{self._select} WHERE text IS NOT NULL GROUP BY key"
        with self._journal.guarded():
            answers = map(read_answer, self._journal.db.execute(query))
            return [answer.time for answer in answers if self._journal.replayed(answer)], self._distinct

    def require(self) -> None:
        """Raise `IncompleteError` unless every request has an answer."""
        if self.missing:
            reasons = sorted(self.missing, key=lambda reason: reason != self.stopped)[:3]
            causes = "; ".join(f"{self.missing[reason]:,} because {reason}" for reason in reasons)
            raise IncompleteError(
                f"model {self._name}: {sum(self.missing.values()):,} of {len(self):,} answers are missing, "
                f"{causes}{'. The same command fetches the rest' if self._resumes else ''}"
            )


def _key(provider: Provider, request: Request, round_number: int) -> bytes:
    identity = [provider.service, provider.identity(request), request.messages, request.repeat]
    if round_number:
        identity.append(round_number)
    if request.hide:
        provider.model.hidden(request)
    if request.prior:
        provider.model.require_whole_titles()
        identity.append({"weight": float(request.prior.weight), "prior": request.prior.messages})
    return blake2b(_canonical(identity).encode(), digest_size=16).digest()


def _prefix(request: Request) -> bytes:
    """Hashes message by message, since services cache whole messages. Local models share any text."""
    texts = (
        f"{message['role']} {message['content']}".encode(errors="replace") for message in request.messages
    )
    hashes = (zlib.crc32(text[:length]) for text in texts for length in _PREFIX_LENGTHS)
    return b"".join(value.to_bytes(_HASH_BYTES) for value in hashes)
