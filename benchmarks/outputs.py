"""Long output. Targets: 5 MB adds at most 600 tokens and its middle is one grep away; 500 MB adds at most 30 MB."""

import base64
import json
import random
import re
import uuid

from rig import call, dynctx, harnesses, scratch, tokens

rng = random.Random(1)


def an_id():
    return uuid.UUID(int=rng.getrandbits(128))


KINDS = {
    "test log": lambda n: f"tests/test_api.py::test_case[{n}] {'FAILED' if n % 900 == 1 else 'PASSED'} [{n % 100}%]\n",
    "ids and errors": lambda n: (
        f"{n} {'ERROR' if n % 7 == 0 else 'INFO'} {an_id()} {rng.randbytes(30).hex()} {n * 7}\n"
    ),
    "Chinese": lambda n: f"{n} 错误 error: {''.join(chr(rng.randrange(0x4E00, 0x9FA5)) for _ in range(60))}\n",
    "base64": lambda n: f"{base64.b64encode(rng.randbytes(57)).decode()}\n",
    "one-line JSON": lambda n: json.dumps({"n": n, "id": str(an_id()), "tags": ["a", "b"]}) + ",",
}


def five_megabytes(kind):
    lines = []
    size = 0
    while size < 5_000_000:
        lines.append(KINDS[kind](len(lines)))
        size += len(lines[-1].encode())
    lines.insert(len(lines) // 2, '"needle 4711",' if "JSON" in kind else "needle 4711\n")
    return f"[{''.join(lines)}0]" if "JSON" in kind else "".join(lines)


def look_back(harness):
    def reply(request):
        if pointer := re.search(r"\$CTX/outputs/\d+\.\w+", request.result):
            return call("grep", pattern="needle", path=pointer[0])
        path = re.search(r"/[\w/.-]+\.log", request.result)
        return harness.shell(f"grep -o 'needle [0-9]*' {path[0]}" if path else "true")

    return reply


everyone = harnesses(__doc__, dynctx(), dynctx("--without", "outputs", name="control"))
for kind in KINDS:
    with scratch() as project:
        (project / "log").write_text(five_megabytes(kind))
        for harness in everyone:
            sent, found = harness.run(project, harness.shell("cat log"), look_back(harness)).last.results
            print(f"5 MB, {kind}, {harness.name}: {tokens(sent):,} tokens, middle recovered: {'needle 4711' in found}")

FLOODS = {
    "lines": "yes 'error: a line of a build log, of ordinary length'",
    "one line": "tr '\\0' x < /dev/zero",
}
for harness in everyone[:1] + everyone[2:]:
    for kind, flood in FLOODS.items():
        peaks = []
        for size in (100, 500_000_000):
            with scratch() as project:
                peaks.append(harness.run(project, harness.shell(f"{flood} | head -c {size}")).peak_mb)
        print(f"500 MB, {kind}, {harness.name}: peak {peaks[1]:.0f} MB, {peaks[1] - peaks[0]:+.0f} MB over 100 bytes")
