"""Fetching a web page within limits, and turning it into Markdown."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from urllib.parse import urljoin

import httpx2

from dynctx.config.network import ProxyTransport
from dynctx.errors import DynctxError

LARGEST_PAGE = 5_000_000
SECONDS = 30

_MOST_REDIRECTS = 10
_HEADERS = {"accept": "text/markdown, text/html;q=0.9, */*;q=0.5", "user-agent": "dynctx"}
_NOT_CONTENT = "script, style, noscript, template, svg, iframe, nav, a.headerlink, img[src^='data:']"


@dataclass(frozen=True)
class Page:
    """A response's body, from the address at which its redirects ended."""

    url: str
    media_type: str
    charset: str | None
    data: bytes


def is_url(text: str) -> bool:
    return text.lstrip().lower().startswith(("http://", "https://"))


async def fetch(address: str, approve: Callable[[str, str], Awaitable[None]]) -> Page:
    """Get a page. `approve` is given each new host, with the URL, before anything is sent there, and may raise."""
    approved = set()
    seconds_left = float(SECONDS)  # The user's time to answer does not count.
    clock = asyncio.get_running_loop().time
    try:
        url = httpx2.URL(address.strip())
        async with httpx2.AsyncClient(transport=ProxyTransport(), headers=_HEADERS, timeout=None) as client:
            for _ in range(_MOST_REDIRECTS):
                if (host := _host_of(url)) not in approved:
                    await approve(host, str(url))
                    approved.add(host)
                began = clock()
                async with asyncio.timeout(seconds_left), client.stream("GET", url) as response:
                    if not response.has_redirect_location:
                        return await _page(response)
                    url = url.join(response.headers["location"])
                seconds_left -= clock() - began
    except TimeoutError as error:
        raise DynctxError(f"{address} did not arrive within {SECONDS} s.") from error
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise DynctxError(f"{address} can't be fetched: {error or type(error).__name__}") from error
    raise DynctxError(f"{address} redirects more than {_MOST_REDIRECTS} times.")


def markdown_of(page: Page) -> str:
    """Return an HTML page as Markdown, without its scripts and menus, and with whole addresses in its links."""
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    try:
        soup = BeautifulSoup(page.data, "html.parser", from_encoding=page.charset)
        for element in soup.select(_NOT_CONTENT):
            element.extract()
        for link in soup.select("a[href]"):
            link["href"] = _joined(page.url, str(link["href"]))
        return MarkdownConverter(heading_style="ATX", escape_underscores=False).convert_soup(soup).strip() + "\n"
    except RecursionError as error:
        raise DynctxError(f"{page.url} is nested too deeply to be read.") from error


def _joined(base: str, link: str) -> str:
    try:
        return link if link.startswith("#") else urljoin(base, link)
    except ValueError:
        return link


def _host_of(url: httpx2.URL) -> str:
    """Return the host as rules name it: in ASCII, so that no look-alike passes for another, and with any odd port."""
    if url.scheme not in ("http", "https") or not url.host:
        raise DynctxError(f"{url} is not an http or https address.")
    host = url.raw_host.decode().lower().rstrip(".")
    return f"{host}:{url.port}" if url.port else host


async def _page(response: httpx2.Response) -> Page:
    if not response.is_success:
        raise DynctxError(f"{response.url} answered {response.status_code} {response.reason_phrase}.")
    too_large = DynctxError(f"{response.url} is over {LARGEST_PAGE:,} bytes.")
    length = response.headers.get("content-length", "")
    if length.isdecimal() and int(length) > LARGEST_PAGE:
        raise too_large
    data = bytearray()
    async for piece in response.aiter_bytes():
        data += piece
        if len(data) > LARGEST_PAGE:
            raise too_large
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    return Page(str(response.url), media_type, response.charset_encoding, bytes(data))
