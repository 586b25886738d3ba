"""Sets up OpenTelemetry if it is asked for, with spans for runs, requests and calls, but without their text."""

from typing import Any

from opentelemetry import trace
from pydantic_ai.capabilities import AbstractCapability, Instrumentation
from pydantic_ai.models.instrumented import InstrumentationSettings

from dynctx.config.settings import Settings
from dynctx.errors import extra


def tracing(settings: Settings) -> list[AbstractCapability[Any]]:
    """Return the capability that records spans, or an empty list if the setting `otel` is off.

    Spans go to the app's tracer provider. If it has none, they go where the standard OTEL_* variables say.
    """
    if not settings.otel:
        return []
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        with extra("otel"):
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import BatchSpanProcessor

        provider = TracerProvider()
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        trace.set_tracer_provider(provider)
    return [Instrumentation(settings=InstrumentationSettings(include_content=False))]
