"""A policy on the screen and in files."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import leopt
from leopt.cli import terminal
from leopt.cli.job import Display, Output, exit_status
from leopt.cli.saving import decision_frame, write_figure, write_out
from leopt.cli.terminal import number
from leopt.core import Exportable, InputError, counted
from leopt.core.decision import Values
from leopt.core.multistage.process import Process
from leopt.formats.text import TABLES, extension

_MEANINGS = {
    "optimal": "proved over the whole tree",
    "converged": "the bound has settled",
    "limit": "training stopped before the bound had settled",
    "interrupted": "training stopped before the bound had settled",
}


def check_table_output(out: Path | None, problem: leopt.Multistage, process: Process) -> None:
    """Refuse, before the training, a table that would stay empty."""
    if out is None or extension(out) not in TABLES or problem.period(0).problem.decisions.size:
        return
    if sum(node.size for node in process.layer(0).nodes) > 1:
        raise InputError(
            f"Period 0 decides nothing until its outcome is seen, so there is no decision for {out}.",
            hint="A name that ends in .json saves the whole policy.",
        )


def policy_output(
    policy: leopt.Policy,
    settings: Mapping[str, Any],
    prices: bool,
    out: Path | None,
    plot: Path | None,
    layout: str,
) -> Output:
    """`--out` as JSON holds the whole policy, and what is printed only its figures."""
    worth = None
    remarks = []
    if policy.status in ("limit", "interrupted"):
        remarks += ["Training stopped early, so there are no marginal values."] if prices else []
    elif prices or not policy.decision:
        worth = policy.marginal_values()
    if policy.decision is not None and not policy.decision:
        remarks.append(
            "Period 0 decides nothing until its outcome is seen. Save the policy with --out FILE.json, and "
            "call leopt.load(FILE).decide(outcome=...)."
        )
    more = {**settings, **({"prices": worth} if prices else {})}
    record = Exportable.as_record(policy) | more
    write_out(
        out,
        record,
        lambda: decision_frame(policy.decision, layout) if policy.decision else None,
        whole=lambda: policy.as_record() | more,
    )
    if plot:
        try:
            write_figure(plot, record, policy.plot())
        except InputError as error:
            remarks.append(f"{plot} was not written. {error}")
    display = [*_display(policy, worth), *terminal.notes([*policy.notes, *remarks])]
    return Output(record, display, exit_status([policy.status]))


def _display(policy: leopt.Policy, worth: Values | None) -> Display:
    problem = policy.graph.problem
    low, high = policy.interval
    sense = "maximized" if problem.maximize else "minimized"
    gap = f" (gap {number(policy.gap, 2)})" if policy.gap < math.inf else ""
    discount = f", with discount {number(problem.discount)}" if problem.discount < 1 else ""
    yield terminal.facts(
        {
            "Status": f"{policy.status}: {_MEANINGS[policy.status]}",
            "Objective": f"{number(policy.objective)} ({sense}{', simulated' if low != high else ''})",
            "95% interval": f"{number(low)} to {number(high)}" if 0 < high - low < math.inf else "",
            "Risk": f"{policy.risk}, nested" if policy.risk else "",
            "Bound": f"{number(policy.bound)}{gap}" if abs(policy.bound) < math.inf else "none proved",
            "Periods": ("endless" if problem.periods is None else f"{problem.periods:,}") + discount,
            "Method": f"{policy.method}, {counted(policy.iterations, 'iteration')}, {policy.seconds:.2f} s",
            "Start": terminal.known_values(Values(problem.period(0).incoming, problem.start)),
        }
    )
    for values, header in ((policy.decision, ("Period 0", "Value")), (worth, ("State", "Marginal value"))):
        if values:
            yield ""
            yield from terminal.decision_table(values.layout.names, values.vector, header)
