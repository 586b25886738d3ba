"""OpenTelemetry spans, sent to the app's own tracer provider. It needs the extra `otel`.

python examples/tracing.py "List the files"
"""

import asyncio
import sys

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from dynctx import Harness


async def main(prompt: str) -> None:
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter()))
    trace.set_tracer_provider(provider)
    async with Harness(otel=True) as harness:
        await harness.run(prompt)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
