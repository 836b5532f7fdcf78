"""The rewrites that errors suggest for models that are not convex."""

import cvxpy as cp

from leopt.modeling.cvxpy.text import negated, number, operand_text, text, unwrapped

FULL = 160  # wide enough for the code of a rewrite

AS_PARAMETER = (
    "It depends on uncertain data alone, so compute it in your table of scenarios or history, and give it "
    "to the model as an uncertain parameter of its own."
)


def for_atom(atom: cp.Expression, is_data: bool) -> str:
    """`is_data` says that the atom holds no variable."""
    if is_data:
        return AS_PARAMETER
    arguments = atom.args
    if isinstance(atom, cp.abs):
        return _split(atom, arguments[0], None, "surplus + shortfall")
    if isinstance(atom, cp.maximum | cp.minimum) and len(arguments) == 2:
        one, other = reversed(arguments) if number(arguments[0]) == 0 else arguments
        is_maximum = isinstance(atom, cp.maximum)
        if number(other) == 0:
            return _split(atom, one, None, "surplus" if is_maximum else "-shortfall")
        value = f"{text(one, FULL)} {'+ shortfall' if is_maximum else '- surplus'}"
        return _split(atom, one, other, value)
    return (
        "Check the signs around it, and declare nonneg=True on parameters that are never negative. If the "
        "model is meant this way, it needs boolean variables that choose among linear pieces."
    )


def _split(atom: cp.Expression, left: cp.Expression, right: cp.Expression | None, value: str) -> str:
    """The rewrite of a kink at `left == right` with one variable for each side of it."""
    if right is None:
        whole = unwrapped(left)
        addends = whole.args if isinstance(whole, cp.AddExpression) else [whole]
        gains = [text(addend, FULL) for addend in addends if negated(addend) is None]
        losses = [text(loss, FULL) for loss in map(negated, addends) if loss is not None]
        difference = text(left, FULL)
    else:
        gains = [text(left, FULL)]
        losses = [text(right, FULL)]
        difference = f"{gains[0]} - {operand_text(right, FULL)}"
    if gains and losses:
        most = " + ".join(gains)
        least = " + ".join(losses)
        meaning = f"These two limits hold when `{most}` and `{least}` are never negative."
    else:
        most = "most_surplus"
        least = "most_shortfall"
        meaning = "Set the two limits to the largest values that can occur."
    shape = f"{atom.shape}, " if atom.shape else ""
    return (
        f"Split `{difference}` into bounded surplus and shortfall variables:\n\n"
        f'    surplus = cp.Variable({shape}nonneg=True, name="surplus")\n'
        f'    shortfall = cp.Variable({shape}nonneg=True, name="shortfall")\n'
        f"    constraints += [surplus - shortfall == {difference}, "
        f"surplus <= {most}, shortfall <= {least}]\n\n"
        f"Then write `{value}` for `{text(atom, FULL)}`, and use the same two variables "
        "wherever that difference is cut at zero. Over several periods, give each period its own pair. "
        f"{meaning} "
        "The rewrite is exact if raising both variables together never pays. If it can, add a boolean "
        "variable that keeps one of the two at zero."
    )


def for_product(product: cp.Expression) -> str:
    left, right = (unwrapped(argument) for argument in product.args)
    if left is right:
        return f"Write it as cp.square({text(left)}) or cp.sum_squares({text(left)})."
    return (
        "If one side is a boolean `on` and the other an amount between 0 and `most`, drop the product and "
        "add the constraint `amount <= most * on`. If one side is a share or a rate, make the product itself "
        "the variable, and limit it, as in `part <= total`. If one side is data, make it a cp.Parameter."
    )
