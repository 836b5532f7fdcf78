"""The values that every other package passes around."""

from leopt.core.affine import Affine, AffineMatrix
from leopt.core.arrays import Booleans, Floats, Integers, finite_numbers, sums
from leopt.core.chance import Chance, Violation
from leopt.core.decision import Decision
from leopt.core.distributions.as_distribution import as_distribution
from leopt.core.distributions.base import Distribution, Seed
from leopt.core.distributions.families import Independent, Normal, Uniform
from leopt.core.distributions.sampler import Sampler
from leopt.core.distributions.scenarios import Scenarios
from leopt.core.errors import (
    Hint,
    InfeasibleError,
    InputError,
    LeoptError,
    ModelError,
    Option,
    SolverError,
    Stopped,
    UnboundedError,
    counted,
    listing,
    located,
    printable,
)
from leopt.core.export import Exportable
from leopt.core.layout import Block, Layout
from leopt.core.problem import Cone, Problem, Snapshot, Stage, Template
from leopt.core.results import Estimate, Evaluation, Iterate, Progress, Reporter, Solution, Status
from leopt.core.risk.base import Dual, Risk
from leopt.core.risk.costs import Costs, Reweighting
from leopt.core.risk.measures import ChiSquare, CVaR, Downside, TailRisk, Wasserstein

__all__ = [
    "Affine",
    "AffineMatrix",
    "Block",
    "Booleans",
    "CVaR",
    "Chance",
    "ChiSquare",
    "Cone",
    "Costs",
    "Decision",
    "Distribution",
    "Downside",
    "Dual",
    "Estimate",
    "Evaluation",
    "Exportable",
    "Floats",
    "Hint",
    "Independent",
    "InfeasibleError",
    "InputError",
    "Integers",
    "Iterate",
    "Layout",
    "LeoptError",
    "ModelError",
    "Normal",
    "Option",
    "Problem",
    "Progress",
    "Reporter",
    "Reweighting",
    "Risk",
    "Sampler",
    "Scenarios",
    "Seed",
    "Snapshot",
    "Solution",
    "SolverError",
    "Stage",
    "Status",
    "Stopped",
    "TailRisk",
    "Template",
    "UnboundedError",
    "Uniform",
    "Violation",
    "Wasserstein",
    "as_distribution",
    "counted",
    "finite_numbers",
    "listing",
    "located",
    "printable",
    "sums",
]
