"""Read what a server sends without ever holding much of it."""

from collections.abc import AsyncIterator
from contextlib import aclosing

import httpx2

LONGEST_REPLY = 4 * 2**20
"""Bytes, once unpacked. Beside the answer, a reply may hold reasoning and log-probabilities."""
_LONGEST_ERROR = 2**16
_END_OF_LINE = 4096
_BATCH_RESULTS = ("/content", "/results")


def longest_body(status: int) -> int:
    return LONGEST_REPLY if 200 <= status < 300 else _LONGEST_ERROR


async def head(chunks: AsyncIterator[bytes], limit: int) -> AsyncIterator[bytes]:
    """Up to one byte past `limit`, which shows that there was more."""
    room = limit + 1
    async for chunk in chunks:
        yield chunk[:room]
        if (room := room - len(chunk)) <= 0:
            return


class _Head(httpx2.AsyncByteStream):
    """The `head` of a response's unpacked body."""

    def __init__(self, response: httpx2.Response, limit: int) -> None:
        self._whole = httpx2.Response(200, headers=response.headers, stream=response.stream)
        self._limit = limit

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async with aclosing(self._whole.aiter_bytes()) as chunks:
            async for chunk in head(chunks, self._limit):
                yield chunk

    async def aclose(self) -> None:
        await self._whole.aclose()


async def cut_short(response: httpx2.Response) -> None:
    """A hook for the HTTP client, since the SDKs read every body whole, an error's too."""
    limit, headers = longest_body(response.status_code), response.headers
    length = headers.get("content-length", "")
    if length.isdecimal() and int(length) <= limit and "content-encoding" not in headers:
        return
    if response.is_success and response.request.url.path.endswith(_BATCH_RESULTS):
        return  # read by `lines`
    response.stream = _Head(response, limit)
    response.headers = headers.copy()
    response.headers.pop("content-encoding", None)


async def lines(response: httpx2.Response) -> AsyncIterator[bytes]:
    """A streamed body's lines. One that is longer than `LONGEST_REPLY` stays so, but loses its middle."""
    line = bytearray()
    async with aclosing(response.aiter_bytes()) as chunks:
        async for chunk in chunks:
            *ends, rest = chunk.split(b"\n")
            for end in ends:
                yield bytes(line + end)
                line.clear()
            line += rest
            del line[LONGEST_REPLY:-_END_OF_LINE]
    yield bytes(line)
