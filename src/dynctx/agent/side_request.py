"""A question to the model that is no step of the conversation, such as the request for a summary."""

from collections.abc import Callable

from pydantic_ai.exceptions import AgentRunError
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, UserPromptPart
from pydantic_ai.models import ModelRequestContext

from dynctx.errors import DynctxError
from dynctx.events import Charge
from dynctx.ledger.shares import charge_to
from dynctx.providers.errors import is_overflow
from dynctx.providers.messages import reported
from dynctx.providers.registry import ModelConnection
from dynctx.providers.retry import RetryingModel, explain
from dynctx.session.session import Session


async def ask_aside(
    session: Session,
    route: ModelConnection,
    context: ModelRequestContext,
    history: Callable[[], list[ModelMessage]],
    source: str,
    text: str,
    *,
    whole: bool,
) -> str:
    """With the prompt and tools of the request in `context`, so that it reads the cache. `source` pays for it."""

    def bill(response: ModelResponse) -> None:
        session.emit(Charge(usage=charge_to(source, reported(response), route.prices), aside=True))

    sent, parameters = history(), context.model_request_parameters
    end = (
        len(sent) if whole else max((at for at, each in enumerate(sent) if isinstance(each, ModelResponse)), default=1)
    )
    *messages, last = sent[:end]
    assert isinstance(last, ModelRequest)
    messages.append(ModelRequest([*last.parts, UserPromptPart(text)]))
    model = RetryingModel(route.model, session, bill, keep=None)
    try:
        response = await model.request(model.prepare_messages(messages, parameters), context.model_settings, parameters)
    except AgentRunError as error:
        if whole and is_overflow(error):
            return await ask_aside(session, route, context, history, source, text, whole=False)
        raise DynctxError(explain(error)) from error
    if response.tool_calls or not (answer := (response.text or "").strip()):
        raise DynctxError("The model did not answer in text.")
    return answer
