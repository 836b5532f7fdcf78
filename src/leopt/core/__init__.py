"""The values that every other package passes around."""

# ruff: noqa: F401

from leopt.core.affine import Affine, AffineMatrix
from leopt.core.arrays import Booleans, Floats, Integers, finite_numbers, maxima, sums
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
from leopt.core.evaluation import Estimate, Evaluation
from leopt.core.export import Exportable
from leopt.core.layout import Block, Layout
from leopt.core.limit import Limit
from leopt.core.problem import Cone, Problem, Snapshot, Stage, Template
from leopt.core.results import Iterate, Progress, Reporter, Solution, Status
from leopt.core.risk.base import Dual, Risk
from leopt.core.risk.costs import Costs, Reweighting
from leopt.core.risk.measures import ChiSquare, CVaR, Downside, TailRisk
from leopt.core.risk.wasserstein import Wasserstein
