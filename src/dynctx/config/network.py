"""How HTTP clients reach a server: the certificates that they trust, and the proxy that they go through."""

import os
import ssl
import threading
import urllib.request
from contextlib import suppress
from functools import cache
from pathlib import Path

import httpx2

from dynctx.errors import DynctxError


def trusted() -> ssl.SSLContext:
    """Return the one SSL context that all clients share.

    Loading the certificates takes longer than several steps, and every subagent and team search has a client.
    """
    return _context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@cache
def _context(file: str | None, folder: str | None) -> ssl.SSLContext:
    if folder and not file and not Path(folder).is_dir():
        raise DynctxError(f"SSL_CERT_DIR names {folder}, which is not a folder.")
    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        raise DynctxError(f"SSL_CERT_FILE names {file}, which can't be read as certificates: {error}") from error


def load_in_background() -> None:
    """Start loading the certificates, which another core can do during the imports."""

    def load() -> None:
        with suppress(DynctxError):  # The first client meets the same error, and reports it.
            trusted()

    threading.Thread(target=load, name="certificates", daemon=True).start()


def proxy_for(url: httpx2.URL | str) -> httpx2.Proxy | None:
    """Return the proxy that the environment names for an address, if any.

    httpx would refuse `socks://`, which desktops set, and would do so even for a host that NO_PROXY exempts.
    """
    url = httpx2.URL(url)
    proxies = urllib.request.getproxies()
    scheme = url.scheme if url.scheme in proxies else "all"
    if scheme not in proxies or urllib.request.proxy_bypass(url.netloc.decode()) or _is_exempt(url.host):
        return None
    kind, _, rest = proxies[scheme].rpartition("://")
    kind = {"": "http", "socks": "socks5"}.get(kind.lower(), kind)
    try:
        return httpx2.Proxy(f"{kind}://{rest}")
    except (ValueError, httpx2.InvalidURL) as error:
        raise DynctxError(
            f"{scheme.upper()}_PROXY must be an http://, https:// or socks5:// address, unless NO_PROXY has {url.host}."
        ) from error


def _is_exempt(host: str) -> bool:
    """Return whether NO_PROXY has the host in a spelling that urllib misses: `*.example.com`, or `::1`."""
    names = (name.strip().lower() for name in urllib.request.getproxies().get("no", "").split(","))
    return any(name == host or (name.startswith("*") and host.endswith(name[1:])) for name in names)


def blocking_client(url: str, *, timeout: float, headers: dict[str, str] | None = None) -> httpx2.Client:
    """Return a client for the one server at `url`."""
    return httpx2.Client(
        base_url=url, headers=headers, timeout=timeout, verify=trusted(), proxy=proxy_for(url), trust_env=False
    )


class ProxyTransport(httpx2.AsyncBaseTransport):
    """Sends each request through the proxy for its own address, or directly."""

    def __init__(self) -> None:
        self._certificates = trusted()
        self._by_server: dict[tuple[str, bytes], httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        server = (request.url.scheme, request.url.netloc)
        if server not in self._by_server:
            self._by_server[server] = httpx2.AsyncHTTPTransport(verify=self._certificates, proxy=proxy_for(request.url))
        return await self._by_server[server].handle_async_request(request)

    async def aclose(self) -> None:
        for transport in self._by_server.values():
            await transport.aclose()
