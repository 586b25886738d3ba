"""The certificates that HTTP clients trust."""

import ssl
import threading
from contextlib import suppress
from functools import cache

import httpx2


@cache
def trusted() -> ssl.SSLContext:
    """Return the one SSL context that all clients share.

    Loading the certificates takes longer than several steps, and every subagent and team search has a client.
    """
    return httpx2.create_ssl_context()


def load_in_background() -> None:
    """Start loading the certificates, which another core can do during the imports."""

    def load() -> None:
        with suppress(OSError):  # The first client meets the same error, and reports it.
            trusted()

    threading.Thread(target=load, name="certificates", daemon=True).start()
