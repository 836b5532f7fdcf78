"""From a formulation to a `Problem`: lower it to one table, check its convexity and split it into stages."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from leopt.core import Block, Booleans, Floats, Integers, Layout, Problem
from leopt.modeling.convexity import check_convexity
from leopt.modeling.forms import ENTRY, VARIABLE, Form, join, stacked_positions
from leopt.modeling.formulation import Formulation, Rows
from leopt.modeling.stages import split
from leopt.modeling.template import CompiledTemplate, with_factors
from leopt.modeling.textbook_cvar import refuse_textbook_cvar


def compile_problem(formulation: Formulation, known: Mapping[str, Floats]) -> Problem:
    """`known` holds the values that the known parameters have so far."""
    table = _lower(formulation)
    program = formulation.algebra.factors.program()
    signs = check_convexity(formulation, program.signs)
    unbound = split(formulation, table)
    parameters = formulation.known.layout.blocks
    template = CompiledTemplate(unbound, formulation.known, program, signs) if parameters else None
    if template and len(known) == len(parameters):
        problem = template.bind(known)
    else:
        problem = with_factors(unbound, np.ones(len(program.signs)))
    refuse_textbook_cvar(problem)
    return replace(problem, known=known, template=template)


def _lower(formulation: Formulation) -> Form:
    """The cost in slot 0, then the rows, all affine in ξ. Products of its entries add variables and rows."""
    forms = [formulation.cost, *(rows.form for rows in formulation.rows)]
    definitions = Form.stack([atom.definition for atom in formulation.atoms])
    # The rest may be most of the model, which each substitution would copy several times.
    with_atoms = {place: form for place, form in enumerate(forms) if form.has_atoms}
    table = Form.stack(list(with_atoms.values()))
    while table.has_atoms:
        table = _substitute(formulation, table, definitions)
    for place, positions in zip(with_atoms, stacked_positions(list(with_atoms.values())), strict=True):
        forms[place] = table.take(np.asarray(positions))
    table = Form.stack(forms)
    while (is_product := table.entry > formulation.algebra.monomials.entries).any():
        table = _lift(formulation, table, is_product)
    return table


def _substitute(formulation: Formulation, table: Form, definitions: Form) -> Form:
    """Each atom replaced by its definition."""
    algebra = formulation.algebra
    scales = table.terms(table.variable < 0)
    pairs = join(-scales.variable - 1, definitions.slot)
    scales.index[VARIABLE] = 0
    values = algebra.bilinear(scales, definitions, pairs, scales.slot[pairs[0]], table.shape)
    return algebra.add([table.terms(table.variable >= 0), values], table.shape)


def _lift(formulation: Formulation, table: Form, is_product: Booleans) -> Form:
    """Each `price * wind * x` as `price * z`, with a recourse variable `z` that equals `wind * x`."""
    algebra = formulation.algebra
    monomials = formulation.algebra.monomials
    count = len(formulation.rows)
    parts = [monomials.parts(entry) for entry in table.entry[is_product].tolist()]
    tails = np.array([table.variable[is_product], [monomials.number(own[1:]) for own in parts]])
    tails, inverse = np.unique(tails, axis=1, return_inverse=True)
    is_copy = (tails[0] == 0) & (tails[1] <= monomials.entries)
    names = _names(formulation, tails)
    variables = np.zeros(len(names), np.int64)
    for kept in filter(np.any, (is_copy, ~is_copy)):
        values = Form.symbols((int(kept.sum()),), ENTRY, tails[1, kept])
        values.index[VARIABLE] = tails[0, kept]
        block = Block("value of", values.shape, (tuple(names[kept].tolist()),), auxiliary=True)
        columns = formulation.add_variables(block, formulation.new_owner())
        variables[kept] = columns.form.variable
        if kept is is_copy:
            formulation.bound(columns, "lower", values)
            formulation.bound(columns, "upper", values)
        else:
            difference = algebra.add([columns.form, -values], block.shape)
            formulation.add_rows(Rows(block, columns.owner, difference, "=="))
    index = table.index.copy()
    index[VARIABLE, is_product] = variables[inverse.ravel()]
    index[ENTRY, is_product] = [own[0] for own in parts]
    lifted = algebra.collect(table.shape, index, table.coefficient)
    return Form.stack([lifted, *(rows.form for rows in formulation.rows[count:])])


def _names(formulation: Formulation, tails: Integers) -> np.ndarray:
    entries = formulation.uncertain.layout.names
    monomials = formulation.algebra.monomials
    variables = Layout(columns.block for columns in formulation.columns).names
    names = []
    for variable, entry in tails.T.tolist():
        factors = [entries[part - 1] for part in monomials.parts(entry)]
        names.append(" * ".join([*factors, variables[variable - 1]] if variable else factors))
    return np.array(names, dtype=object)
