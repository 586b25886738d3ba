"""How often `ab` calls identical arms different (target: at most 7%), and finds a 20% saving (at least 90%).

Each figure is from 200 simulated experiments with three repeats.
"""

import rig  # noqa: F401
from simulated import false_alarms, savings_found

for noise in (0.15, 0.3, 0.5):
    for tasks in (5, 10, 30, 50):
        alarms, found = (rate(200, tasks=tasks, noise=noise) for rate in (false_alarms, savings_found))
        print(f"noise {noise}, {tasks} tasks: false verdicts {alarms:.1%}, saving found {found:.1%}")
