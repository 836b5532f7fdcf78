from .assess.certify.certificate import Certificate as Certificate
from .assess.certify.certify import certify as certify
from .assess.certify.replicate import Compromise as Compromise, replicate as replicate
from .assess.frontier import Frontier as Frontier, frontier as frontier
from .assess.gap_bound.gap_bound import gap_bound as gap_bound, gap_bounds as gap_bounds
from .assess.gap_bound.result import GapBound as GapBound
from .assess.value_of_information import (
    ValueOfInformation as ValueOfInformation,
    value_of_information as value_of_information,
)
from .assess.verify.verification import Verification as Verification
from .assess.verify.verify import verify as verify
from .core.chance import Chance as Chance, Violation as Violation
from .core.decision import Decision as Decision
from .core.distributions.as_distribution import as_distribution as as_distribution
from .core.distributions.base import Distribution as Distribution
from .core.distributions.families import Independent as Independent, Normal as Normal, Uniform as Uniform
from .core.distributions.sampler import Sampler as Sampler
from .core.distributions.scenarios import Scenarios as Scenarios
from .core.errors import (
    InfeasibleError as InfeasibleError,
    InputError as InputError,
    LeoptError as LeoptError,
    ModelError as ModelError,
    SolverError as SolverError,
    UnboundedError as UnboundedError,
)
from .core.evaluation import Evaluation as Evaluation
from .core.limit import Limit as Limit, LimitValue as LimitValue
from .core.multistage.markov_chain import MarkovChain as MarkovChain
from .core.multistage.multistage import Multistage as Multistage
from .core.multistage.scenario_tree import ScenarioTree as ScenarioTree
from .core.problem import Problem as Problem
from .core.results import Progress as Progress, Solution as Solution
from .core.risk.base import Risk as Risk
from .core.risk.measures import ChiSquare as ChiSquare, CVaR as CVaR, Downside as Downside
from .core.risk.wasserstein import Wasserstein as Wasserstein
from .data.date_split import DateSplit as DateSplit
from .data.history import History as History
from .forecast.auto.forecaster import AutoForecast as AutoForecast
from .forecast.base import Forecaster as Forecaster, Tags as Tags
from .forecast.default_pipeline import default_pipeline as default_pipeline
from .forecast.empirical import Empirical as Empirical
from .forecast.fan import Fan as Fan
from .forecast.given_forecast import GivenForecast as GivenForecast
from .forecast.local_weights.forecaster import LocalWeights as LocalWeights
from .forecast.point_forecast import PointForecast as PointForecast
from .forecast.pretrained import Pretrained as Pretrained
from .forecast.random_coefficients import RandomCoefficients as RandomCoefficients
from .forecast.residuals import Residuals as Residuals
from .forecast.time_series.forecaster import TimeSeries as TimeSeries
from .formats.save_load import save as save
from .formats.smps.read_smps import read_smps as read_smps
from .formats.smps.write_smps import write_smps as write_smps
from .formats.tables.read_table import read_table as read_table
from .meals.completion.soft_impute import SoftImpute as SoftImpute
from .meals.household import Household as Household, Person as Person, read_household as read_household
from .meals.plan_meals import MealPlan as MealPlan, plan_meals as plan_meals
from .modeling.cvxpy.from_cvxpy import from_cvxpy as from_cvxpy
from .modeling.numeric.from_builder import from_builder as from_builder
from .modeling.numeric.from_models import from_models as from_models
from .modeling.pyomo.from_pyomo import from_pyomo as from_pyomo
from .prescribe.explain.explanation import Explanation as Explanation
from .prescribe.load_planner import load_planner as load_planner
from .prescribe.prescriber import Prescriber as Prescriber
from .prescribe.reduce_scenarios import reduce_scenarios as reduce_scenarios
from .routing.particle_filter import ParticleFilter as ParticleFilter
from .routing.route import route as route
from .routing.trip import Trip as Trip
from .selection.backtest.backtest import backtest as backtest
from .selection.backtest.result import Backtest as Backtest
from .selection.compare.compare import compare as compare
from .selection.compare.study import Study as Study
from .solvers.dual.method import DualDecomposition as DualDecomposition
from .solvers.evaluate import evaluate as evaluate
from .solvers.extensive.method import Extensive as Extensive
from .solvers.interior.method import InteriorPoint as InteriorPoint
from .solvers.load import load as load
from .solvers.load_into import load_into as load_into
from .solvers.lshaped.method import LShaped as LShaped
from .solvers.method import Method as Method
from .solvers.sd.method import StochasticDecomposition as StochasticDecomposition
from .solvers.second_stage import SecondStage as SecondStage, second_stage as second_stage
from .solvers.separable.method import Separable as Separable
from .solvers.shadow_prices import ShadowPrices as ShadowPrices, shadow_prices as shadow_prices
from .solvers.solve import solve as solve
from .solvers.write_mps import write_mps as write_mps
from .spo.losses import (
    regret as regret,
    regret_scorer as regret_scorer,
    spo_loss as spo_loss,
    spo_plus_loss as spo_plus_loss,
)
from .spo.regressor import SPORegressor as SPORegressor

__version__: str
from .solvers.multistage.policy import Policy as Policy
from .solvers.multistage.simulation import Simulation as Simulation
