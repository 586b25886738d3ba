"""A question to the model that is no step of the conversation, such as the request for a summary."""

from pydantic_ai.exceptions import AgentRunError
from pydantic_ai.messages import ModelRequest, ModelResponse, UserPromptPart
from pydantic_ai.models import ModelRequestContext

from dynctx.agent.messages import messages_of, reported
from dynctx.agent.models import Route
from dynctx.agent.streaming import WholeMessages, explain, is_overflow
from dynctx.errors import DynctxError
from dynctx.events import Charge
from dynctx.ledger.shares import charge_to
from dynctx.session import Session


async def ask_aside(
    session: Session, route: Route, context: ModelRequestContext, source: str, text: str, *, whole: bool
) -> str:
    """With the prompt and tools of the request in `context`, so that it reads the cache. `source` pays for it."""

    def bill(response: ModelResponse) -> None:
        session.emit(Charge(usage=charge_to(source, reported(response), route.prices), aside=True))

    exchanges, parameters = session.conversation.exchanges, context.model_request_parameters
    *messages, last = messages_of(exchanges if whole else exchanges[:-1], images=route.takes_images)
    assert isinstance(last, ModelRequest)
    messages.append(ModelRequest([*last.parts, UserPromptPart(text)]))
    model = WholeMessages(route.model, session, bill, keep=None)
    try:
        response = await model.request(model.prepare_messages(messages, parameters), context.model_settings, parameters)
    except AgentRunError as error:
        if whole and is_overflow(error):
            return await ask_aside(session, route, context, source, text, whole=False)
        raise DynctxError(explain(error)) from error
    if response.tool_calls or not (answer := (response.text or "").strip()):
        raise DynctxError("The model did not answer in text.")
    return answer
