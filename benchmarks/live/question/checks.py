"""Proof that the behaviour asked about is real. Only `verify` runs this; answers are checked by patterns."""

import pyomo.environ as pyo
import pytest


def reduced_costs(solver):
    """Return the reduced cost that the solver's results give for each variable."""
    model = pyo.ConcreteModel()
    model.x = pyo.Var([1, 2], bounds=(0, None))
    model.demand = pyo.Constraint(expr=model.x[1] + model.x[2] >= 1)
    model.cost = pyo.Objective(expr=2 * model.x[1] + 5 * model.x[2])
    model.rc = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    results = pyo.SolverFactory(solver).solve(model, load_solutions=False)
    return sorted(entry["Rc"] for entry in results.solution(0).variable.values())


def test_the_newer_interface_returns_reduced_costs():
    assert reduced_costs("highs") == pytest.approx([0, 3])


def test_the_appsi_interface_returns_reduced_costs():
    assert reduced_costs("appsi_highs") == pytest.approx([0, 3])
