"""Tokens (cl100k) of the system text and tool JSON in the first request. Target: at most 1,200."""

from rig import dynctx, harnesses, request_tokens, scratch, tokens

for harness in harnesses(__doc__, dynctx()):
    with scratch() as project:
        first = harness.run(project, prompt="Hi").requests[0]
    print(
        f"{harness.name}: {request_tokens(first):,} tokens with {len(first.tool_names)} tools, "
        f"and {tokens(first.user_text)} in the message that says Hi"
    )
