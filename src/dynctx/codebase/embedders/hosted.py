"""Voyage, and any server that speaks OpenAI's embeddings API. The openai SDK does the retrying for both."""

import os
from collections.abc import Iterator, Sequence

import numpy as np
import openai
import xxhash
from more_itertools import constrained_batches

from dynctx.codebase.embedders.base import Vectors, normalised
from dynctx.config.network import blocking_client
from dynctx.errors import DynctxError

_ADDRESSES = {"voyage": "https://api.voyageai.com/v1", "openai": "https://api.openai.com/v1"}
_MOST_TEXTS = 64
# The limits are in tokens: OpenAI's 8,192 for a text, and Voyage's 120,000 for a request. No token is under a byte.
_TEXT_BYTES = 8_000
_BATCH_BYTES = 118_000


class Hosted:
    """An embedder behind an HTTP API. Its address and key come from the environment."""

    is_quick = False

    def __init__(self, service: str, model: str) -> None:
        address, key = (os.environ.get(f"{service.upper()}_{part}", "").strip() for part in ("BASE_URL", "API_KEY"))
        if not key and not address:
            raise DynctxError(f"{service.upper()}_API_KEY is not set")
        address = address or _ADDRESSES[service]
        http = blocking_client(address, timeout=60)
        self._client = openai.OpenAI(api_key=key or "none", base_url=address, http_client=http)
        self._service = service
        self._model = model
        self.identity = f"{service}-{xxhash.xxh3_64_hexdigest(f'{address} {model}'.encode())}"

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        if query:  # Someone is waiting for the answer.
            client = self._client.with_options(timeout=10, max_retries=1)
        else:
            client = self._client.with_options(max_retries=5)
        input_type = "query" if query else "document"
        extra = {"input_type": input_type} if self._service == "voyage" else None
        rows = []
        for batch in _batches(texts):
            try:
                reply = client.embeddings.create(input=batch, model=self._model, extra_body=extra)
            except (openai.OpenAIError, ValueError, AttributeError) as error:
                raise DynctxError(f"{self._model} did not answer: {' '.join(str(error).split())[:200]}") from error
            if len(reply.data) != len(batch):
                raise DynctxError(f"{self._model} gave {len(reply.data)} vectors for {len(batch)} texts.")
            rows += [each.embedding for each in sorted(reply.data, key=lambda each: each.index)]
        return normalised(np.array(rows, np.float32))


def _batches(texts: Sequence[str]) -> Iterator[list[str]]:
    """Cut the texts to the APIs' limits, and group them into requests. An empty text becomes a dash."""
    cut = (text.strip().encode(errors="replace")[:_TEXT_BYTES] or b"-" for text in texts)
    for batch in constrained_batches(cut, _BATCH_BYTES, _MOST_TEXTS):
        yield [data.decode(errors="ignore") for data in batch]
