"""Sets another agent up to run through gateways of its own, one for each provider's format."""

import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from dynctx.config.paths import private_folder
from dynctx.foreign.launching import Addresses, pointed_at, upstreams_of
from dynctx.gateway.conversations import folded_files
from dynctx.gateway.ledger import Account
from dynctx.gateway.proxy import Gateway
from dynctx.gateway.serving import serving


@asynccontextmanager
async def wrapped(
    command: Sequence[str],
    environment: Mapping[str, str],
    root: Path,
    account: Account,
    *,
    upstream: str | None = None,
    observe: bool = False,
    warm: bool = False,
) -> AsyncIterator[tuple[list[str], dict[str, str]]]:
    """Serve the gateways while the block runs, and give the command line and the environment that use them."""
    upstreams = Addresses(upstream, upstream) if upstream else upstreams_of(command, environment)

    def gateway(address: str) -> Gateway:
        return Gateway(address, root, account, observe=observe, warm=warm)

    async with serving(gateway(upstreams.anthropic)) as anthropic, serving(gateway(upstreams.openai)) as openai:
        if upstream and upstream.rstrip("/").count("/") == 2:  # A bare host, to which OpenAI's clients don't add /v1.
            openai += "/v1"
        with tempfile.TemporaryDirectory(prefix="dynctx-wrap-") as scratch:
            readable = private_folder(folded_files())
            words, variables = pointed_at(command, Addresses(anthropic, openai), readable, Path(scratch))
            exempt = ",".join(filter(None, [environment.get("NO_PROXY") or environment.get("no_proxy"), "127.0.0.1"]))
            yield words, {**environment, **variables, "NO_PROXY": exempt, "no_proxy": exempt}
