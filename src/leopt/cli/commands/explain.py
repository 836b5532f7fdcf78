"""`leopt explain`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import leopt
from leopt.cli.commands.decide import Coming, Outlook, notes_on_inputs, ready
from leopt.cli.job import Job, Output, exit_status
from leopt.cli.planner_options import Deciding


def explain(
    job: Job,
    inputs: Deciding,
    coming: Coming,
    only: Annotated[
        Sequence[str],
        typer.Option(metavar="KEY=VALUE", help="Show only this store, product or other key. Repeatable."),
    ] = (),
    override: Annotated[
        Sequence[str],
        typer.Option(
            metavar="ENTRY=VALUE",
            help="Say what it costs to set an entry otherwise, as in tea=40, or 3,tea=40 with two keys. "
            "Repeatable.",
        ),
    ] = (),
    replan: Annotated[
        bool, typer.Option("--replan", help="With --override, choose the other entries again.")
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Save it all as .json, or the table of decisions as .csv or .xlsx."
        ),
    ] = None,
) -> Output:
    """Say why one decision is what it is, and what an override would cost.

    It takes the inputs of leopt decide. It shows each entry's chance of falling short, the forecasts with
    what moved them, and the limits that bind with their prices.
    """
    from dataclasses import replace

    from leopt.cli import terminal
    from leopt.cli.fitting import solving_settings
    from leopt.cli.flags import assignments, worded
    from leopt.cli.saving import write_out

    changes = assignments("--override", override)
    if replan and not changes:
        raise leopt.InputError("--replan goes with --override.")
    keys: dict[str, list[str]] = {}
    for item in only:
        ((key, value),) = assignments("--only", [item]).items()
        keys.setdefault(key, []).append(value)
    setup, wanted, _ = ready(job, inputs, coming, Outlook())
    planner = setup.planner.set_params(**solving_settings(inputs.solving))
    if len(dates := planner.adapter_.read(wanted.X)) > planner.adapter_.horizon and not setup.is_multistage:
        raise leopt.InputError(
            f"leopt explain takes one decision, but there are {len(dates):,}.",
            hint="Give --for the rows of one date.",
        )
    job.begin("Explaining")
    found = planner.explain(wanted.X, wanted.known).select(keys)
    notes = worded([*notes_on_inputs(planner, setup, wanted), *found.notes])
    found = replace(found, notes=tuple(dict.fromkeys(notes)))
    record = found.as_record()
    display: list[Any] = [terminal.verbatim(replace(found, notes=()))]
    if changes:
        cost = found.cost_of(changes, replan=replan)
        record["override"] = {"values": changes, "replan": replan, "cost": cost}
        others = "chosen again" if replan else "unchanged"
        display.append(terminal.text(f"\nThe override costs {cost:,.5g}, with the rest {others}.", "bold"))
    write_out(out, record, found.to_frame)
    return Output(record, [*display, *terminal.notes(found.notes)], exit_status([found.status]))
