"""How long a connection is waited for and kept, and what it means when one fails."""

from collections.abc import Callable

import aiohttp

from recaudit.llm.failures import Failure, FailureKind

CONNECT = 30
"""Seconds."""
KEEP_ALIVE = 4
"""Seconds. Common servers close an idle connection at 5, and a call sent just then would count as billed."""
_NEVER_CONNECTED = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
)


def connection_failure(
    cause: BaseException, url: str, setting: str, clean: Callable[[str], str] = str
) -> Failure:
    """The SDKs' errors don't tell a connection never made, which is free, from a dropped one."""
    while cause.__cause__ and not isinstance(cause, aiohttp.ClientError):
        cause = cause.__cause__
    said = clean(str(cause))
    if isinstance(cause, _NEVER_CONNECTED):
        reason = f"{url} cannot be reached: check {setting} and the server ({said})"
        return Failure(FailureKind.UNREACHABLE, reason)
    return Failure(FailureKind.PASSING, f"the connection was lost ({said})", billed=True)
