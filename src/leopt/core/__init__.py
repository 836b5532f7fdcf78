"""The values that every other package passes around."""

from leopt.core.affine import Affine, AffineMatrix
from leopt.core.arrays import Booleans, Floats, Integers, finite_numbers, sums
from leopt.core.chance import Chance, Violation
from leopt.core.conversion import as_distribution
from leopt.core.decision import Decision
from leopt.core.distribution import Distribution, Seed
from leopt.core.errors import (
    InfeasibleError,
    InputError,
    LeoptError,
    ModelError,
    SolverError,
    UnboundedError,
    counted,
    listing,
    printable,
)
from leopt.core.families import Independent, Normal, Uniform
from leopt.core.layout import Block, Layout
from leopt.core.measure import Risk
from leopt.core.problem import Cone, Problem, Snapshot, Stage, Template
from leopt.core.results import Evaluation, Iterate, Progress, Reporter, Solution, Status
from leopt.core.risk import ChiSquare, CVaR, Downside, TailRisk, Wasserstein
from leopt.core.sampler import Sampler
from leopt.core.scenarios import Scenarios

__all__ = [
    "Affine",
    "AffineMatrix",
    "Block",
    "Booleans",
    "CVaR",
    "Chance",
    "ChiSquare",
    "Cone",
    "Decision",
    "Distribution",
    "Downside",
    "Evaluation",
    "Floats",
    "Independent",
    "InfeasibleError",
    "InputError",
    "Integers",
    "Iterate",
    "Layout",
    "LeoptError",
    "ModelError",
    "Normal",
    "Problem",
    "Progress",
    "Reporter",
    "Risk",
    "Sampler",
    "Scenarios",
    "Seed",
    "Snapshot",
    "Solution",
    "SolverError",
    "Stage",
    "Status",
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
    "printable",
    "sums",
]
