"""A 1,000-step session in a 32,000-token window, with a summariser that keeps nothing.

Targets: no request is refused, memory is flat, and each of 50 planted facts is recovered by one grep. The model is a
script. A fact counts if it is still in the context, or if one grep of the folder that the prompt names finds it.
"""

import random
import re

from rig import call, dynctx, memory_mb, say, scratch

STEPS = 1000
WINDOW = 32_000
FACTS = 50


def session(harness):
    rng = random.Random(1)
    facts = {step: f"{rng.getrandbits(48):012x}" for step in rng.sample(range(1, STEPS), FACTS)}
    found = []
    memory = {}
    sizes = []
    summaries = []

    def script(project):
        request = yield
        for step in range(1, STEPS + 1):
            lines = [
                f"worker_{rng.randrange(500)} handled request {rng.randrange(10**6)}"
                for _ in range(rng.randint(5, 120))
            ]
            lines.insert(len(lines) // 2, f"ticket {step} has the code {facts[step]}" if step in facts else "")
            (project / "log").write_text("\n".join(lines))
            request = yield call("shell", command="cat log")
            if step % 250 == 0:
                memory[step] = memory_mb(harness.pid, "VmRSS")
        for step, code in facts.items():
            if code not in request.content.decode():
                place = re.search(r"\$CTX/history", request.system)
                request = yield call("grep", pattern=f"ticket {step} has", path=place[0] if place else "$CTX")
            found.append(code in request.content.decode())

    with scratch() as project:
        next(steps := script(project))

        def reply(request):
            sizes.append(sum(block.tokens for block in request.blocks))
            if "replaced by your summary" in request.blocks[-1].text:
                summaries.append(1)
                return say("Work was done.")
            try:
                return steps.send(request)
            except StopIteration:
                return say("Done.")

        provider = harness.run(project, *[reply] * 3 * STEPS, keep_requests=False, window=WINDOW)
    print(
        f"{harness.name}: {sum(found)} of {FACTS} facts; {provider.too_long} requests refused, the largest being "
        f"{max(sizes):,} tokens; {len(summaries)} summaries; {provider.billed()['input_tokens']:,} input tokens; "
        f"memory in MB by step { {step: round(mb) for step, mb in memory.items()} }"
    )


window = ("--context-window", str(WINDOW))
session(dynctx(*window))
session(dynctx(*window, "--without", "fold", name="history alone"))
session(dynctx(*window, "--static", name="the controls"))
