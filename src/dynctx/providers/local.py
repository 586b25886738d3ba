"""Asks a local server for the window that it really has, which is often far less than its model could take."""

from contextlib import suppress
from typing import Any

import httpx2

COMFORTABLE_WINDOW = 32_768
_ASK_SECONDS = 5
_LOAD_SECONDS = 300

HOW_TO_RAISE = {
    "ollama": "To raise it, start Ollama with OLLAMA_CONTEXT_LENGTH=32768 or more.",
    "llamacpp": "To raise it, start llama-server with --ctx-size 32768 or more.",
    "vllm": "To raise it, start vLLM with --max-model-len 32768 or more.",
}


async def served_window(
    server: str, address: str, model: str, client: httpx2.AsyncClient, key: str | None
) -> int | None:
    """Return the window in tokens, or None if the server doesn't say. A failure shows in the first real request."""
    root = address.rstrip("/").removesuffix("/v1")
    headers = {"authorization": f"Bearer {key}"} if key else {}

    async def get(path: str, **query: str) -> Any:
        response = await client.get(root + path, params=query, headers=headers, timeout=_ASK_SECONDS)
        return response.raise_for_status().json()

    async def loaded_by_ollama() -> int | None:
        names = (model.lower(), f"{model.lower()}:latest")
        loaded = (await get("/api/ps"))["models"]
        return next((int(each["context_length"]) for each in loaded if each["name"].lower() in names), None)

    with suppress(httpx2.HTTPError, ValueError, LookupError, TypeError):
        if server == "llamacpp":
            return int((await get("/props", model=model))["default_generation_settings"]["n_ctx"])
        if server == "vllm":
            return {each["id"]: int(each["max_model_len"]) for each in (await get("/v1/models"))["data"]}[model]
        if window := await loaded_by_ollama():
            return window
        # Ollama settles the window when it loads a model, which a request with no prompt makes it do.
        await client.post(f"{root}/api/generate", json={"model": model}, headers=headers, timeout=_LOAD_SECONDS)
        return await loaded_by_ollama()
    return None
