"""From a formulation to a `Problem`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from leopt.core import Floats, Problem
from leopt.modeling.convexity import check_convexity
from leopt.modeling.formulation import Formulation
from leopt.modeling.lowering import lower
from leopt.modeling.stages import split
from leopt.modeling.template import CompiledTemplate, with_factors


def compile_problem(formulation: Formulation, known: Mapping[str, Floats]) -> Problem:
    """`known` holds the values that the known parameters have so far."""
    table = lower(formulation)
    program = formulation.algebra.factors.program()
    signs = check_convexity(formulation, program.signs)
    unbound = split(formulation, table)
    parameters = formulation.known.layout.blocks
    template = CompiledTemplate(unbound, formulation.known, program, signs) if parameters else None
    if template and len(known) == len(parameters):
        problem = template.bind(known)
    else:
        problem = with_factors(unbound, np.ones(len(program.signs)))
    return replace(problem, known=known, template=template)
