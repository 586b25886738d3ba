"""A 2,100-step session, in a large window and a small one, with a summariser that keeps nothing.

Targets: step 2,000 costs at most 1.5 times step 200, no request is refused, memory is flat, and each of 50 planted
facts is recovered by one grep. The model is a script. A fact counts if it is still in the context, or if one grep of
the folder that the context names finds it.
"""

import random
import re

from rig import call, dynctx, memory_mb, say, scratch

STEPS = 2100
FACTS = 50


def cost_around(bills, step):
    """Return the mean input bill of the 200 requests around a step, with reads at 0.1 and writes at 1.25."""
    near = bills[step - 100 : step + 100]
    weights = {"input_tokens": 1, "cache_read_tokens": -0.9, "cache_write_tokens": 0.25}
    return sum(weight * bill[kind] for bill in near for kind, weight in weights.items()) / len(near)


def session(window, *flags, name="dynctx"):
    harness = dynctx("--context-window", str(window), *flags, name=name)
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
            if step % 500 == 0:
                memory[step] = memory_mb(harness.pid, "VmRSS")
        for step, code in facts.items():
            if code not in request.content.decode():
                place = re.search(r"\$CTX/history", request.text)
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

        provider = harness.run(project, *[reply] * 3 * STEPS, keep_requests=False, window=window)
    print(
        f"{name} in {window:,}: steps 200 and 2,000 cost {cost_around(provider.bills, 200):,.0f} and "
        f"{cost_around(provider.bills, 2000):,.0f}; {sum(found)} of {FACTS} facts; "
        f"{provider.too_long} requests refused, the largest being "
        f"{max(sizes):,} tokens; {len(summaries)} summaries; {provider.billed()['input_tokens']:,} input tokens; "
        f"memory in MB by step { {step: round(mb) for step, mb in memory.items()} }"
    )


session(200_000)
session(32_000)
session(32_000, "--without", "fold", name="history alone")
session(32_000, "--static", name="the controls")
