"""`dynctx --help` beside bare Python, interleaved. Target: at most 0.25 s more."""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median

COMMANDS = {"python": [sys.executable, "-c", "pass"], "dynctx": [Path(sys.executable).with_name("dynctx"), "--help"]}

times = {name: [] for name in COMMANDS}
for _ in range(21):
    for name, command in COMMANDS.items():
        start = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        times[name].append(time.perf_counter() - start)
bare, ours = (median(times[name]) for name in COMMANDS)
print(f"python {bare:.3f} s, dynctx --help {ours:.3f} s: +{ours - bare:.3f} s, {ours / bare:.1f}x")
