"""Learning-enabled optimization: from a table of history and a model to a decision."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from leopt.assess import (
        Certificate,
        Compromise,
        Frontier,
        GapBound,
        ValueOfInformation,
        Verification,
        certify,
        frontier,
        gap_bound,
        gap_bounds,
        replicate,
        value_of_information,
        verify,
    )
    from leopt.core import (
        Chance,
        ChiSquare,
        CVaR,
        Decision,
        Distribution,
        Downside,
        Evaluation,
        Independent,
        InfeasibleError,
        InputError,
        LeoptError,
        ModelError,
        Normal,
        Problem,
        Progress,
        Risk,
        Sampler,
        Scenarios,
        Solution,
        SolverError,
        UnboundedError,
        Uniform,
        Wasserstein,
        as_distribution,
    )
    from leopt.formats import read_smps, write_smps
    from leopt.formats.saving import load, save
    from leopt.formats.tables import read_table
    from leopt.learn import (
        Empirical,
        GivenForecast,
        LocalWeights,
        ParticleFilter,
        PointForecast,
        RandomCoefficients,
        Residuals,
        SoftImpute,
        TimeSeries,
        default_pipeline,
    )
    from leopt.meals import Household, MealPlan, Person, plan_meals, read_household
    from leopt.modeling import from_cvxpy, from_pyomo
    from leopt.prescribe import Backtest, DateSplit, Prescriber, Study, backtest, compare, reduce_scenarios
    from leopt.routing import route
    from leopt.solvers import (
        Extensive,
        LShaped,
        SecondStage,
        Separable,
        ShadowPrices,
        StochasticDecomposition,
        evaluate,
        second_stage,
        shadow_prices,
        solve,
        write_mps,
    )
    from leopt.spo import SPORegressor, regret, regret_scorer, spo_loss, spo_plus_loss

__version__ = "0.1.0"

__all__ = [
    "Backtest",
    "CVaR",
    "Certificate",
    "Chance",
    "ChiSquare",
    "Compromise",
    "DateSplit",
    "Decision",
    "Distribution",
    "Downside",
    "Empirical",
    "Evaluation",
    "Extensive",
    "Frontier",
    "GapBound",
    "GivenForecast",
    "Household",
    "Independent",
    "InfeasibleError",
    "InputError",
    "LShaped",
    "LeoptError",
    "LocalWeights",
    "MealPlan",
    "ModelError",
    "Normal",
    "ParticleFilter",
    "Person",
    "PointForecast",
    "Prescriber",
    "Problem",
    "Progress",
    "RandomCoefficients",
    "Residuals",
    "Risk",
    "SPORegressor",
    "Sampler",
    "Scenarios",
    "SecondStage",
    "Separable",
    "ShadowPrices",
    "SoftImpute",
    "Solution",
    "SolverError",
    "StochasticDecomposition",
    "Study",
    "TimeSeries",
    "UnboundedError",
    "Uniform",
    "ValueOfInformation",
    "Verification",
    "Wasserstein",
    "as_distribution",
    "backtest",
    "certify",
    "compare",
    "default_pipeline",
    "evaluate",
    "from_cvxpy",
    "from_pyomo",
    "frontier",
    "gap_bound",
    "gap_bounds",
    "load",
    "plan_meals",
    "read_household",
    "read_smps",
    "read_table",
    "reduce_scenarios",
    "regret",
    "regret_scorer",
    "replicate",
    "route",
    "save",
    "second_stage",
    "shadow_prices",
    "solve",
    "spo_loss",
    "spo_plus_loss",
    "value_of_information",
    "verify",
    "write_mps",
    "write_smps",
]

# Names load on first use, so that `import leopt` pays for none of CVXPY, numba or scikit-learn.
_OUTSIDE_CORE = {
    "assess": [
        "Certificate",
        "certify",
        "Compromise",
        "Frontier",
        "frontier",
        "replicate",
        "verify",
        "Verification",
        "ValueOfInformation",
        "value_of_information",
        "GapBound",
        "gap_bound",
        "gap_bounds",
    ],
    "formats": ["write_smps", "read_smps"],
    "formats.saving": ["load", "save"],
    "formats.tables": ["read_table"],
    "learn": [
        "Empirical",
        "GivenForecast",
        "LocalWeights",
        "ParticleFilter",
        "PointForecast",
        "RandomCoefficients",
        "Residuals",
        "SoftImpute",
        "TimeSeries",
        "default_pipeline",
    ],
    "meals": ["Household", "MealPlan", "Person", "plan_meals", "read_household"],
    "modeling": ["from_pyomo", "from_cvxpy"],
    "prescribe": ["Backtest", "DateSplit", "Prescriber", "Study", "backtest", "compare", "reduce_scenarios"],
    "routing": ["route"],
    "spo": ["SPORegressor", "regret", "regret_scorer", "spo_loss", "spo_plus_loss"],
    "solvers": [
        "StochasticDecomposition",
        "write_mps",
        "SecondStage",
        "ShadowPrices",
        "second_stage",
        "shadow_prices",
        "Extensive",
        "LShaped",
        "Separable",
        "evaluate",
        "solve",
    ],
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'leopt' has no attribute {name!r}")
    package = next((package for package, names in _OUTSIDE_CORE.items() if name in names), "core")
    globals()[name] = getattr(import_module(f"leopt.{package}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
