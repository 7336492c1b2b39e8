"""Finding the prompts that open alike, in whatever order they come."""

import hashlib
import zlib
from collections.abc import Sequence

from rapidfuzz.distance import Prefix

from recaudit.llm.messages import Request

FAMILY_SIZE = 8
"""The most prompts that read one copy of their opening. Each family is padded to the largest."""
_BLOCK = 48


def families(requests: Sequence[Request]) -> list[list[list[int]]]:
    """Group the requests' indexes: families of prompts, and for each prompt the requests that have it.

    The prompts are sorted, so that each shares the most with the one before, and cut where the text
    shared within families is longest.
    """
    askers: dict[bytes, list[int]] = {}
    for index, request in enumerate(requests):
        askers.setdefault(_sketch(request), []).append(index)
    texts = sorted(askers)
    shared = [0, *map(Prefix.similarity, texts, texts[1:])]

    saved = [0] * (len(texts) + 1)
    starts = [0] * (len(texts) + 1)
    for end in range(1, len(texts) + 1):
        opening, best = len(texts[end - 1]), -1
        for start in range(end - 1, max(end - FAMILY_SIZE, 0) - 1, -1):
            gain = saved[start] + opening * (end - start - 1)
            if gain >= best:
                best, starts[end] = gain, start
            opening = min(opening, shared[start])
        saved[end] = best

    found, end = [], len(texts)
    while end:
        found.append([askers[text] for text in texts[starts[end] : end]])
        end = starts[end]
    return found[::-1]


def _sketch(request: Request) -> bytes:
    """A short stand-in for a prompt, so that millions fit in memory. Prompts that open alike still do."""
    text = "".join(f"{message['role']}\0{message['content']}\0" for message in request.messages).encode()
    blocks = (zlib.crc32(text[start : start + _BLOCK]).to_bytes(4) for start in range(0, len(text), _BLOCK))
    return b"".join(blocks) + hashlib.blake2b(text, digest_size=16).digest()


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    """How many tokens two sequences open with in common."""
    return Prefix.similarity(first, second)
