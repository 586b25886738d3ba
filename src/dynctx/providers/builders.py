"""Makes pydantic-ai's model for each API. An SDK is imported only when it is used, as each takes a second."""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, cast, get_args

from pydantic_ai.models import Model
from pydantic_ai.profiles import ModelProfile

from dynctx.config.network import blocking_client
from dynctx.config.settings import Effort
from dynctx.errors import DynctxError, extra
from dynctx.providers.prefix import PrefixClient
from dynctx.providers.table import Api, NoKey, Route, first_set

if TYPE_CHECKING:
    from google.genai import Client as GoogleClient
    from openai import AsyncOpenAI
    from pydantic_ai.providers import Provider

# pydantic-ai would otherwise add to the system prompt in mid-session, which breaks the cache.
_PROFILE = ModelProfile(default_framing_announcement="never")
# A stream that just stops is not a whole message. Many chat templates refuse a second system message.
_CHAT_PROFILE = _PROFILE | cast(
    ModelProfile, {"openai_chat_streaming_requires_finish_reason": True, "supports_inline_system_prompts": False}
)
_CONNECT_SECONDS = 10


@dataclass
class Wanted:
    """What a model is built from."""

    provider: str
    """As the user spelt it, in lower case."""
    name: str
    route: Route
    url: str | None
    """The address that the user has given, if any."""
    client: PrefixClient
    options: dict[str, Any]
    """The settings of every request. A builder may alter them to suit its provider."""

    @property
    def address(self) -> str:
        """The user's address, or the provider's own. It is empty where only the SDK can work that out."""
        return self.url or self.route.address


def _anthropic(wanted: Wanted) -> Model:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    wanted.route.required_key()
    sdk = AsyncAnthropic(
        api_key=wanted.route.given_key or first_set("ANTHROPIC_API_KEY"),
        auth_token=None if wanted.route.given_key else first_set("ANTHROPIC_AUTH_TOKEN"),
        base_url=wanted.address,
        http_client=wanted.client,
    )
    return AnthropicModel(wanted.name, provider=AnthropicProvider(anthropic_client=sdk), profile=_PROFILE)


def _openai(wanted: Wanted) -> Model:
    from pydantic_ai.providers.openai import OpenAIProvider

    key = (wanted.route.key() or "none") if wanted.url else wanted.route.required_key()
    server = OpenAIProvider(api_key=key, base_url=wanted.address, http_client=wanted.client)
    at_openai = server.client.base_url.host == "api.openai.com"
    if wanted.provider == "openai-responses" or (
        wanted.provider == "openai" and (at_openai or _needs_responses(server, wanted.name))
    ):
        return _responses(wanted, server)
    return _chat(wanted, server)


def _azure(wanted: Wanted) -> Model:
    from pydantic_ai.providers.azure import AzureProvider

    key = wanted.route.required_key()
    if not wanted.url:
        raise DynctxError("Set AZURE_OPENAI_ENDPOINT to your resource's address, such as https://NAME.openai.azure.com")
    endpoint = wanted.url.rstrip("/")
    version = first_set("OPENAI_API_VERSION", "AZURE_OPENAI_API_VERSION", "AZURE_API_VERSION")
    if endpoint.endswith("/v1"):
        version = None
    elif version in (None, "v1", "preview", "latest"):
        version = None
        endpoint = f"{endpoint.removesuffix('/openai')}/openai/v1"
    server = AzureProvider(azure_endpoint=endpoint, api_version=version, api_key=key, http_client=wanted.client)
    if (server.model_profile(wanted.name) or {}).get("openai_supports_encrypted_reasoning_content"):
        return _responses(wanted, server)
    return _chat(wanted, server)


def _needs_responses(server: "Provider[AsyncOpenAI]", name: str) -> bool:
    """Return whether this is one of OpenAI's reasoning models that refuse tools on Chat Completions."""
    return bool((server.model_profile(name) or {}).get("openai_chat_function_tools_require_reasoning_off"))


def _responses(wanted: Wanted, server: "Provider[AsyncOpenAI]") -> Model:
    from pydantic_ai.models.openai import OpenAIResponsesModel

    wanted.options["openai_store"] = False
    return OpenAIResponsesModel(wanted.name, provider=server, profile=_PROFILE)


def _chat(wanted: Wanted, server: "Provider[AsyncOpenAI]", profile: ModelProfile = _CHAT_PROFILE) -> Model:
    from dynctx.providers.chat import ChatModel

    model = ChatModel(wanted.name, provider=server, profile=profile)
    # The portable setting is dropped for a model that is not known to reason. That is right only if it is listed.
    is_listed = wanted.route.api in ("openai", "azure") and model.profile.get("context_window")
    if "thinking" in wanted.options and not is_listed:
        effort = wanted.options.pop("thinking") or "none"
        if wanted.route.api == "xai":
            effort = _nearest_effort(effort, cast(Collection[str], model.profile.get("grok_reasoning_efforts", ())))
        if effort:
            wanted.options["openai_reasoning_effort"] = effort
    return model


def _nearest_effort(effort: str, offered: Collection[str]) -> str | None:
    """Return the level of `offered` that is nearest to the one asked for, as Grok refuses any other."""
    levels = ["none", *get_args(Effort)[1:]]
    wanted = levels.index(effort)
    return min(offered, key=lambda each: (abs(levels.index(each) - wanted), -levels.index(each)), default=None)


def _local(wanted: Wanted) -> Model:
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    key = wanted.route.key()
    server = OpenAICompatibleProvider(wanted.provider, base_url=wanted.address, api_key=key, http_client=wanted.client)
    return _chat(wanted, server)


def _litellm(wanted: Wanted) -> Model:
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    from dynctx.providers.litellm import LiteLLMTransport

    transport = LiteLLMTransport(wanted.name, wanted.url, wanted.route.given_key, wanted.client.timeout.read)
    wanted.client = PrefixClient(transport, wanted.client.stall_timeout)
    server = OpenAICompatibleProvider("litellm", base_url="http://litellm.invalid", http_client=wanted.client)
    return _chat(wanted, server, _CHAT_PROFILE | transport.profile())


def _openrouter(wanted: Wanted) -> Model:
    from pydantic_ai.models.openrouter import OpenRouterModel
    from pydantic_ai.providers.openrouter import OpenRouterProvider

    server = OpenRouterProvider(api_key=wanted.route.required_key(), base_url=wanted.address, http_client=wanted.client)
    return OpenRouterModel(wanted.name, provider=server, profile=_CHAT_PROFILE)


def _deepseek(wanted: Wanted) -> Model:
    from pydantic_ai.models.deepseek import DeepSeekChatModel
    from pydantic_ai.providers.deepseek import DeepSeekProvider

    server = DeepSeekProvider(api_key=wanted.route.required_key(), base_url=wanted.address, http_client=wanted.client)
    return DeepSeekChatModel(wanted.name, provider=server, profile=_CHAT_PROFILE)


def _xai(wanted: Wanted) -> Model:
    """Use xAI's own gRPC API, which returns encrypted reasoning, unless it lacks its SDK or was given a URL."""
    key = wanted.route.required_key()
    if wanted.url or not find_spec("xai_sdk"):
        from pydantic_ai.profiles.grok import grok_model_profile
        from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

        server = OpenAICompatibleProvider(
            "xai", base_url=wanted.address, api_key=key, http_client=wanted.client, profile=grok_model_profile
        )
        counting = cast(ModelProfile, {"openai_chat_completion_tokens_omit_reasoning": True})
        return _chat(wanted, server, _CHAT_PROFILE | counting)

    from pydantic_ai.providers.xai import XaiProvider

    from dynctx.providers.xai import GrokModel

    host = first_set("XAI_API_HOST") or "api.x.ai"
    wanted.url = f"grpc://{host}"
    wanted.options["xai_include_encrypted_content"] = True
    del wanted.options["max_retries"]
    return GrokModel(wanted.name, provider=XaiProvider(api_key=key, api_host=host), profile=_PROFILE)


def _gemini(wanted: Wanted) -> Model:
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    wanted.url = wanted.url and wanted.url.rstrip("/").removesuffix("/v1beta")  # The SDK adds it.
    sdk = _google_client(wanted, vertexai=False, api_key=wanted.route.required_key())
    return GoogleModel(wanted.name, provider=GoogleProvider(client=sdk), profile=_PROFILE)


def _vertex(wanted: Wanted) -> Model:
    """Sign in with Google's default credentials, or with an API key if no project is named (express mode)."""
    import google.auth
    from google.auth.exceptions import GoogleAuthError
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google_cloud import GoogleCloudProvider

    project = first_set("GOOGLE_CLOUD_PROJECT", "VERTEXAI_PROJECT")
    if (key := wanted.route.key()) and (wanted.route.given_key or not project):
        sdk = _google_client(wanted, vertexai=True, api_key=key)
    else:
        try:
            credentials, own_project = google.auth.default(["https://www.googleapis.com/auth/cloud-platform"])
        except GoogleAuthError as error:
            advice = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."
            raise NoKey(f"{advice} {error}") from error
        if not (project := project or own_project):
            raise DynctxError("Set GOOGLE_CLOUD_PROJECT to use this model.")
        location = first_set("GOOGLE_CLOUD_LOCATION", "VERTEXAI_LOCATION") or "global"
        sdk = _google_client(wanted, vertexai=True, credentials=credentials, project=project, location=location)
    return GoogleModel(wanted.name, provider=GoogleCloudProvider(client=sdk), profile=_PROFILE)


def _google_client(wanted: Wanted, **account: Any) -> "GoogleClient":
    """Return Google's SDK over our HTTP client. It is given a blocking one too, or it would make its own."""
    from google.genai import Client
    from google.genai.types import HttpOptions

    unused = blocking_client(wanted.address or "https://aiplatform.googleapis.com", timeout=_CONNECT_SECONDS)
    http = HttpOptions(base_url=wanted.address or None, httpx_async_client=wanted.client, httpx_client=unused)
    return Client(http_options=http, **account)


def _bedrock(wanted: Wanted) -> Model:
    with extra("bedrock"):
        import boto3
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError
    from pydantic_ai.models.bedrock import BedrockConverseModel
    from pydantic_ai.providers.bedrock import BedrockProvider

    if wanted.route.given_key:
        raise DynctxError("Bedrock takes no api_key. Use AWS's credentials, or set AWS_BEARER_TOKEN_BEDROCK.")
    timeout = wanted.client.stall_timeout + 1  # It frees the thread that reads a stream which we have given up.
    config = Config(retries={"total_max_attempts": 1}, connect_timeout=_CONNECT_SECONDS, read_timeout=timeout)
    try:
        session = boto3.Session(region_name=first_set("AWS_REGION", "AWS_REGION_NAME"))
        if not session.region_name:
            raise DynctxError("Set AWS_REGION to use this model.")
        if not wanted.route.key() and not session.get_credentials():
            raise NoKey("Sign in to AWS, or set AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK, to use this model.")
        certificates = os.environ.get("AWS_CA_BUNDLE") or os.environ.get("SSL_CERT_FILE")
        sdk = session.client("bedrock-runtime", endpoint_url=wanted.url, config=config, verify=certificates)
    except BotoCoreError as error:
        raise NoKey(f"AWS's credentials can't be used: {error}") from error
    wanted.url = sdk.meta.endpoint_url
    del wanted.options["max_retries"]
    return BedrockConverseModel(wanted.name, provider=BedrockProvider(bedrock_client=sdk), profile=_PROFILE)


BUILDERS: dict[Api, Callable[[Wanted], Model]] = {
    "anthropic": _anthropic,
    "openai": _openai,
    "azure": _azure,
    "gemini": _gemini,
    "vertex": _vertex,
    "openrouter": _openrouter,
    "deepseek": _deepseek,
    "bedrock": _bedrock,
    "xai": _xai,
    "local": _local,
    "litellm": _litellm,
}
