"""Resource allocation (Kannan, Bayraksan and Luedtke): the model, generated demand and the experiment.

`python -m leopt.examples.allocation` runs the experiment.
"""

from leopt.examples.allocation.demand import Demand
from leopt.examples.allocation.model import Instance, allocation_problem, generated_instance, read_instance

__all__ = ["Demand", "Instance", "allocation_problem", "generated_instance", "read_instance"]
