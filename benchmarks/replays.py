"""Recorded runs of other agents, replayed. The model's behaviour is held fixed, and look-backs are charged.

    uv run benchmarks/replays.py FOLDER    # with the folders mini-swe-agent and claude-code

Targets, on mini-swe-agent's runs: 40% fewer input tokens and a 12% lower input bill, with at most 10 runs dearer.
On Claude Code's: the cache model's bill for each unchanged run is within 10% of the usage that it records.
"""

import json
import subprocess
import sys
from pathlib import Path

USUAL = ("--prices", "3,15,0.3,3.75")  # Cache reads at 0.1 and writes at 1.25 of the input price.


def replay(label, folder, *options):
    command = [sys.executable, "-m", "dynctx", "replay", folder, "--json", *options]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    base = report["arms"]["recorded"]
    print(f"{label}: {len(report['runs'])} runs, {base['input_tokens']:,} input tokens, ${base['input_cost']:.2f}")
    for name, arm in list(report["arms"].items())[1:]:
        tokens, bill = (arm[key] / base[key] - 1 for key in ("input_tokens", "input_cost"))
        print(
            f"  {name:8}tokens {tokens:+.1%}, bill {bill:+.1%}, "
            f"{arm['runs_dearer']} dearer, {arm['look_backs']} look-backs"
        )
    return report["runs"]


folder = Path(sys.argv[1])
replay("mini-swe-agent", folder / "mini-swe-agent", *USUAL)
runs = replay("Claude Code, at its model's prices", folder / "claude-code")
gaps = sorted(run["arms"]["recorded"]["input_cost"] / run["billed_input_cost"] - 1 for run in runs)
print("  the cache model against each run's own usage:", " ".join(f"{gap:+.1%}" for gap in gaps))
