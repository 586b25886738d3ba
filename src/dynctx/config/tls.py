"""The certificates that HTTP clients trust."""

import ssl
from functools import cache

import httpx2


@cache
def trusted() -> ssl.SSLContext:
    """Return the one SSL context that all clients share.

    Loading the certificates takes longer than several steps, and every subagent and team search has a client.
    """
    return httpx2.create_ssl_context()
