"""The `fold` strategy: what it folds, when, and that nothing is lost."""

import json
import re
import shutil
from dataclasses import replace

from loopback import call
from support import write

from dynctx import Strategy
from dynctx.context import decisions, ranges

PRICES = {"input": 3, "output": 15, "cache_read": 0.3, "cache_write": 3.75}


def listing(n):
    return call("shell", command=f"echo def handler_{n}_x; seq -f 'some ordinary output %g' 150")


def expiring(after):
    class Pause(Strategy):
        """Stands for a break that is longer than the cache lasts."""

        name = "pause"

        async def before_step(self):
            self.session.state.cache_seconds = 0 if self.session.state.conversation.step == after else 300

    return [Pause()]


async def test_it_folds_in_batches_keeps_three_steps_and_lowers_the_bill(any_agent, provider):
    script = [replace(listing(n), thinking="Hm.") for n in range(45)]
    control = (await any_agent.run(*script, without="fold", prices=PRICES)).usage
    assert "folded" not in provider.last.content.decode()
    provider.requests.clear()
    provider._cache.clear()
    folded = (await any_agent.run(*script, prices=PRICES)).usage

    breaks = [
        later
        for earlier, later in zip(provider.requests, provider.requests[1:], strict=False)
        if not later.continues(earlier)
    ]
    assert 1 <= len(breaks) == len(any_agent.of_type("fold")) <= 6
    assert all(request.texts("thinking") == [] for request in breaks)
    assert not any("folded" in result for request in provider.requests for result in request.results[-3:])
    assert provider.last.results[0] == "[folded: $CTX/fold/1.md]"
    assert folded.input_tokens < 0.7 * control.input_tokens
    assert folded.cost < control.cost
    assert folded.by_source["fold"].kept_out_tokens > 10_000


async def test_it_waits_while_the_cache_would_cost_more_and_not_once_it_has_expired(agent):
    script = [listing(n) for n in range(12)]
    dear = PRICES | {"cache_read": 0.01}
    await agent.run(*script, prices=dear)
    assert agent.of_type("fold") == []
    await agent.run(*script, prices=dear, strategies=expiring(10))
    (fold,) = agent.of_type("fold")
    assert {pointer.step for pointer in fold.pointers} == {1, 2, 3, 4, 5, 6, 7}


async def test_results_arguments_and_messages_become_pointers_that_lead_to_all_of_them(agent, provider, project):
    code = "".join(f"def compute_total_{n}(items):\n    return sum(items)\n" for n in range(40))
    write(project / "data", "class RareParser:\n" + "plain words\n" * 200)
    first = replace(call("write", path="made.txt", content=code), text="I will now explain at length. " * 20)
    idle = [call("grep", pattern="nothing")] * 5
    await agent.run(first, call("shell", command="cat < data; exit 3"), *idle, strategies=expiring(7))
    arguments = json.loads(provider.last.texts("call")[0])
    assert arguments["path"] == "made.txt"
    assert arguments["content"].startswith("def compute_total_0(items):… [folded: $CTX/fold/1.md; compute_total_0 ")
    assert provider.last.texts("text", "assistant") == ["[folded: $CTX/fold/1.md]"]
    assert provider.last.results[1] == "Exit code 3. [folded: $CTX/fold/2.md; RareParser]"

    shutil.rmtree(agent.folder.context)
    before = provider.last
    page = await agent.result(call("read", path="$CTX/fold/1.md"), resume=True, strategies=expiring(-1))
    assert provider.last.continues(before)
    assert code in re.sub(r"(?m)^\d+\t", "", page) + "\n"
    assert "read" not in agent.events[-1].usage.by_source
    assert provider.last.user_text.count("marks old text") == 1
    assert "Write the text itself" in await agent.result(call("write", **arguments), resume=True)


async def test_what_is_in_use_stays_and_an_outdated_read_goes(agent, provider, project):
    for name in ("used.py", "edited.py", "touched.py", "done.py"):
        write(project / name, f"start of {name}\n" + "a line of code\n" * 100)
    reads = [call("read", path=name) for name in ("used.py", "edited.py", "touched.py", "done.py")]
    reads[2] = call("shell", command="cat touched.py")
    work = [
        call("read", path="$CTX/skills/review/SKILL.md"),
        call("edit", path="edited.py", old="start", new="top"),
        call("shell", command="echo more >> touched.py"),
        *[call("shell", command="true used.py edited.py touched.py")] * 4,
    ]
    used, edited, touched, done, skill, *_ = await agent.results(*reads, *work, strategies=expiring(11))
    assert "start of used.py" in used
    assert "Reviewing a change" in skill
    assert edited.startswith("[folded, shows a file that has since changed: ")
    assert touched.startswith("[folded, shows a file that has since changed: ")
    assert done.startswith("[folded: ")


async def test_a_fold_reads_the_cache_up_to_where_the_last_one_ended(agent, provider):
    await agent.run(*(listing(n) for n in range(70)), prices=PRICES)
    pairs = zip(provider.requests, provider.requests[1:], provider.bills[1:], strict=False)
    after_folds = [(later, bill) for earlier, later, bill in pairs if not later.continues(earlier)]
    reads = [bill["cache_read_tokens"] for _, bill in after_folds]
    assert len(reads) > 2
    assert reads[:3] == sorted(set(reads[:3]))
    assert agent.of_type("notice") == []


async def test_old_pointers_collapse_into_ranges_so_a_long_session_stops_growing(agent, provider, monkeypatch):
    for module in (ranges, decisions):
        monkeypatch.setattr(module, "STEPS_IN_VIEW", 10)
    script = [call("read", path=write(agent.project / f"file_{n}.txt", f"fact {n}x " * 200).name) for n in range(150)]
    await agent.run(*script, prompt="The first task.", prices=PRICES)
    sizes = [bill["input_tokens"] for bill in provider.bills]
    assert max(sizes[100:]) < 1.2 * max(sizes[:75])
    assert all(event.is_collapse for event in agent.of_type("summary"))
    assert "The first task." in provider.last.text
    assert "under `## Step N`, with some of the names in each range:\n1-" in provider.last.user_text
    before = provider.last
    assert "fact 7x" in await agent.result(call("grep", pattern="fact 7x", path="$CTX/history"), resume=True)
    assert provider.requests[151].continues(before)
