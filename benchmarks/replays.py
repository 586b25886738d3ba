"""Recorded runs of other agents, replayed. The model's behaviour is held fixed. Look-backs and refreshes are charged.

    uv run benchmarks/replays.py FOLDER    # with the folders claude, pi, mini-swe-agent and claude-code

Targets: the input bill falls by 18% on the Claude Code sessions, by 55% on the pi session and by 26% on
mini-swe-agent's runs, and no run is over 3% dearer. The cache model is within 5% where the client kept its prefix.
The fold rule was tuned on the files whose name has an even CRC-32, but not on pi's.
"""

import json
import subprocess
import sys
import zlib
from pathlib import Path

USUAL = ("--prices", "3,15,0.3,3.75")  # Cache reads at 0.1 and writes at 1.25 of the input price.


def change(runs, arm, figure="input_cost"):
    """Return an arm's change from what was recorded, as a share of that."""
    return sum(run["arms"][arm][figure] for run in runs) / sum(run["arms"]["recorded"][figure] for run in runs) - 1


def replay(label, folder, *options):
    command = [sys.executable, "-m", "dynctx", "replay", folder, "--json", *options]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    runs = [run for run in report["runs"] if run["arms"]["recorded"]["input_cost"]]
    held_out = [run for run in runs if zlib.crc32(Path(run["file"]).name.encode()) % 2]
    base = report["arms"]["recorded"]
    print(f"{label}: {len(runs)} runs, {base['input_tokens']:,} input tokens, ${base['input_cost']:.2f}")
    for arm in list(report["arms"])[1:]:
        changes = [change([run], arm) for run in runs]
        print(
            f"  {arm:9}tokens {change(runs, arm, 'input_tokens'):+.1%}, bill {change(runs, arm):+.1%}, "
            f"{-report['arms'][arm]['saving']:+.1%} without the agent's own misses, "
            f"on {len(held_out)} held out {change(held_out or runs, arm):+.1%}; "
            f"{sum(each > 0.03 for each in changes)} over 3% dearer, at worst {max(changes):+.1%}"
        )
    cached = [run for run in runs if run["arms"]["recorded"]["cache_read_tokens"]]
    kept = [run for run in cached if run["billed_input_cost"] and not run["misses"]["prefix"]["count"]]
    if gaps := [run["modelled_input_cost"] / run["arms"]["recorded"]["input_cost"] - 1 for run in kept]:
        outliers = " ".join(f"{gap:+.1%}" for gap in sorted(gaps) if abs(gap) > 0.05)
        print(f"  The cache model, on {len(kept)} runs that kept their prefix. Over 5% off: {outliers or 'none'}")


folder = Path(sys.argv[1])
replay("Claude Code, interactive", folder / "claude")
replay("pi, interactive", folder / "pi")
replay("mini-swe-agent", folder / "mini-swe-agent", *USUAL)
replay("Claude Code, headless", folder / "claude-code")
