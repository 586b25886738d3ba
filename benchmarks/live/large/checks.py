"""Behavioural checks for the `large` task."""

import pyomo.environ as pyo
import pyomo.kernel as pmo
import pytest
from pyomo.contrib.piecewise import PiecewiseLinearFunction
from pyomo.core.expr import identify_variables
from pyomo.dae import ContinuousSet
from pyomo.gdp import Disjunction
from pyomo.repn.plugins.standard_form import LinearStandardFormCompiler

PIECEWISE_TRANSFORMATIONS = [
    "inner_repn_gdp",
    "outer_repn_gdp",
    "reduced_inner_repn_gdp",
    "nested_inner_repn_gdp",
    "disaggregated_logarithmic",
    "incremental",
    "convex_combination",
    "disaggregated_convex_combination",
    "multiple_choice",
]


def test_controls_with_the_same_name_are_both_restricted():
    model = pyo.ConcreteModel()
    model.t = ContinuousSet(bounds=(0, 1))
    model.pump = pyo.Block()
    model.valve = pyo.Block()
    model.pump.u = pyo.Var(model.t)
    model.valve.u = pyo.Var(model.t)
    collocation = pyo.TransformationFactory("dae.collocation")
    collocation.apply_to(model, nfe=4, ncp=3)
    for control in (model.pump.u, model.valve.u):
        collocation.reduce_collocation_points(model, var=control, ncp=1, contset=model.t)

    constraints = model.component_data_objects(pyo.Constraint, active=True)
    owners = [next(identify_variables(constraint.body)).parent_block().name for constraint in constraints]
    assert sorted(owners) == ["pump"] * 8 + ["valve"] * 8


def test_a_kernel_model_compiles_to_standard_form():
    model = pmo.block()
    model.x = pmo.variable(lb=0)
    model.y = pmo.variable_list([pmo.variable(lb=0, ub=5)])
    model.capacity = pmo.constraint(model.x + 2 * model.y[0] <= 8)
    model.demand = pmo.constraint(3 * model.x - model.y[0] >= 1)
    model.cost = pmo.objective(4 * model.x + 7 * model.y[0])

    form = LinearStandardFormCompiler().write(model)
    names = [column.name for column in form.columns]
    order = [names.index("x"), names.index("y[0]")]
    assert form.A.toarray()[:, order].tolist() == [[1, 2], [-3, 1]]
    assert form.c.toarray()[:, order].tolist() == [[4, 7]]
    assert list(form.rhs) == [8, -1]


def test_a_single_piece_stays_continuous():
    for name in PIECEWISE_TRANSFORMATIONS:
        model = pyo.ConcreteModel()
        model.x = pyo.Var(bounds=(1, 3))
        model.f = PiecewiseLinearFunction(points=[1, 3], function=lambda x: x**2)
        model.floor = pyo.Constraint(expr=model.f(model.x) >= 5)
        model.cost = pyo.Objective(expr=model.x)
        pyo.TransformationFactory(f"contrib.piecewise.{name}").apply_to(model)

        assert not list(model.component_data_objects(Disjunction, active=True)), name
        for constraint in model.component_data_objects(pyo.Constraint, active=True):
            assert all(var.is_continuous() for var in identify_variables(constraint.body, include_fixed=False)), name
        pyo.SolverFactory("highs").solve(model)
        assert model.x.value == pytest.approx(2), name
