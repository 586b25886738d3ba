"""Sending the conversation to the model."""

from collections.abc import Callable

from pydantic_ai.exceptions import AgentRunError
from pydantic_ai.messages import CachePoint, ModelMessage, ModelRequest, ModelResponse, UserPromptPart
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings

from dynctx.agent.run_log import RunLog
from dynctx.errors import DynctxError
from dynctx.events import Charge
from dynctx.ledger.shares import charge_to
from dynctx.providers.errors import explain, is_overflow
from dynctx.providers.messages import messages_of, reported_usage
from dynctx.providers.registry import ModelConnection
from dynctx.providers.retry import RetryingModel
from dynctx.session.session import Session


class Requests:
    """The requests of one session to one model. Each attempt is billed, and a step's text is streamed as events."""

    def __init__(self, session: Session, connection: ModelConnection, log: RunLog) -> None:
        self.settings = connection.settings_for_session(session.id)
        self._session = session
        self._connection = connection
        self._log = log
        self._conversation = session.state.conversation
        self._prefix_breaks = 0
        self._exchanges_sent = 0
        """How many the last request held, or 0 if it was not the plain conversation."""
        self.model = self.retrying(connection.model)

    def retrying(self, model: Model) -> Model:
        session = self._session
        log = self._log
        return RetryingModel(
            model, self._connection, session.settings.retries, session.emit, log.bill, log.record_interrupted
        )

    def messages(self) -> list[ModelMessage]:
        """Return the conversation as new objects, which the caller may alter."""
        return messages_of(self._conversation.exchanges, images=self._connection.takes_images)

    def _marked_messages(self, first_exchange: int = 0) -> list[ModelMessage]:
        """Return the conversation from an exchange on, with its cache breakpoints."""
        connection = self._connection
        mark = CachePoint(ttl="1h" if self._session.settings.long_cache else "5m")
        marks = dict.fromkeys(self._conversation.anchors, mark) if connection.breakpoints == "movable" else None
        return messages_of(self._conversation.exchanges[first_exchange:], images=connection.takes_images, marks=marks)

    async def send_conversation(
        self, parameters: ModelRequestParameters, settings: ModelSettings | None = None
    ) -> ModelResponse:
        """Make a step's request. What was sent before is not encoded again: see `providers/prefix.py`."""
        client = self._connection.splicing_client
        if client and self._prefix_breaks != self._conversation.prefix_breaks:
            self._prefix_breaks = self._conversation.prefix_breaks
            client.forget()
        if client and client.kept_exchanges:
            messages = [client.placeholder(), *self._marked_messages(client.kept_exchanges)]
        else:
            messages = self._marked_messages()
        response = await self.send(self.model, messages, settings or self.settings, parameters)
        self._exchanges_sent = len(self._conversation.exchanges)
        return response

    def keep_sent_json(self) -> None:
        """Keep the last request's JSON for the next, if the model's message has closed its last exchange."""
        client = self._connection.splicing_client
        if client and 0 < self._exchanges_sent < len(self._conversation.exchanges):
            client.keep(self._exchanges_sent)
        self._exchanges_sent = 0

    async def send(
        self,
        model: Model,
        messages: list[ModelMessage],
        settings: ModelSettings | None,
        parameters: ModelRequestParameters,
    ) -> ModelResponse:
        """Send any messages, as they are."""
        self._exchanges_sent = 0
        return await model.request(model.prepare_messages(messages, parameters), settings, parameters)

    async def side_request(
        self,
        parameters: ModelRequestParameters,
        source: str,
        text: str,
        *,
        whole: bool,
        history: Callable[[], list[ModelMessage]] | None = None,
    ) -> str:
        """Ask a question that is no step, as `SideRequest` describes. It has a step's prompt, so it reads the cache."""
        session = self._session

        def bill(response: ModelResponse) -> None:
            session.emit(Charge(usage=charge_to(source, reported_usage(response), session.state.prices), aside=True))

        messages = (history or self._marked_messages)()
        if not whole:
            answers = [index for index, message in enumerate(messages) if isinstance(message, ModelResponse)]
            messages = messages[: max(answers, default=1)]
        *earlier, last = messages
        assert isinstance(last, ModelRequest)
        question = ModelRequest([*last.parts, UserPromptPart(text)])
        model = RetryingModel(self._connection.model, self._connection, session.settings.retries, session.emit, bill)
        try:
            response = await self.send(model, [*earlier, question], self.settings, parameters)
        except AgentRunError as error:
            if whole and is_overflow(error):
                return await self.side_request(parameters, source, text, whole=False, history=history)
            raise DynctxError(explain(error)) from error
        if response.tool_calls or not (answer := (response.text or "").strip()):
            raise DynctxError("The model did not answer in text.")
        return answer
