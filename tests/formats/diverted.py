"""The stand-in under a fixed address, for journals, whose keys cover the address."""

import socket
from contextlib import contextmanager
from unittest import mock
from urllib.parse import urlsplit

from standin import StandIn


@contextmanager
def stand_in(*arguments):
    """A stand-in on a free port, which gets this process's connections whatever address they name.

    So no particular port has to be free, and whoever listens on the named one is left alone.
    """
    connect = socket.socket.connect
    with StandIn(*arguments) as server:
        own = ("127.0.0.1", urlsplit(server.url).port)

        def divert(client, address):
            return connect(client, own if isinstance(address, tuple) else address)

        with mock.patch.object(socket.socket, "connect", divert):
            yield server
