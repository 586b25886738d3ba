"""The certificates that HTTP clients trust."""

import ssl
from functools import cache

import httpx2


@cache
def trusted() -> ssl.SSLContext:
    """Made once: loading them takes longer than several steps, and every subagent and team search has a client."""
    return httpx2.create_ssl_context()
