"""Says in a sentence or two what an experiment has found."""

from collections.abc import Sequence

from dynctx.lab.ab.analysis import Analysis
from dynctx.lab.ab.statistics import FEWEST_TASKS, Comparison
from dynctx.lab.scripted import is_scripted
from dynctx.text import counted, dollars, first_few

_MOST_DESCRIBED = 2


def conclusion(analysis: Analysis) -> list[str]:
    """Describe the arms that differ most from the baseline, and name the others."""
    if not analysis.runs:
        return ["No run has finished."]
    compared = {arm: own for arm, own in analysis.comparisons.items() if own}
    if not compared:
        arm = analysis.runs[0].slot.arm
        own = analysis.arms[arm]
        runs = counted(own["runs"], "run")
        return [f"{arm} solved {own['success']:.0%} of {runs}, for {dollars(own['cost'])} in {own['seconds']:,.0f} s."]
    ranked = sorted(compared, key=lambda arm: -_clearest_change(compared[arm]))
    described = ranked if len(ranked) <= _MOST_DESCRIBED else ranked[:1]
    sentences = [_sentence(analysis, arm) for arm in described]
    if others := ranked[len(described) :]:
        differing = [arm for arm in others if _clearest_change(compared[arm])]
        sentences.append(
            f"Of the other {len(others)} arms, {first_few(differing, 5) or 'none'} clearly differed from it."
        )
    return sentences


def _clearest_change(comparisons: Sequence[Comparison]) -> float:
    return max((abs(each.change) for each in comparisons if each.verdict in ("higher", "lower")), default=0)


def _sentence(analysis: Analysis, arm: str) -> str:
    by_measure = {each.measure: each for each in analysis.comparisons[arm]}
    success = by_measure["success"]
    is_enough = success.tasks >= FEWEST_TASKS

    def with_doubt(text: str, each: Comparison) -> str:
        is_clear = each.verdict in ("higher", "lower")
        if not each.verdict and each.interval:
            is_clear = each.interval[0] * each.interval[1] > 0
        return text if is_clear or not is_enough else f"{text} (within noise)"

    clauses = []
    if spending := by_measure.get("cost"):
        clauses.append(with_doubt(f"cost {_more_or_less(spending.change)}", spending))
    elif spending := by_measure.get("input_tokens"):
        clauses.append(with_doubt(f"sent {_more_or_less(spending.change)} input", spending))
    if time := by_measure.get("seconds"):
        clauses.append(with_doubt(f"took {_more_or_less(time.change)} time", time))
    rates = (analysis.arms[name]["success"] for name in (arm, analysis.baseline))
    solved = "solved {:.0%} against {:.0%}".format(*rates)
    clauses.append(with_doubt(solved, success) if success.change else solved)
    scripted = ", with a scripted model" if any(map(is_scripted, analysis.experiment.arms.values())) else ""
    doubt = "" if is_enough else ", which are too few to be sure of anything"
    listed = " and ".join(filter(None, [", ".join(clauses[:-1]), clauses[-1]]))
    return f"Beside {analysis.baseline}{scripted}, {arm} {listed}, on {counted(success.tasks, 'task')}{doubt}."


def _more_or_less(change: float) -> str:
    return f"{abs(change):.0%} {'more' if change > 0 else 'less'}"
