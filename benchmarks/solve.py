"""Time `leopt.solve` beside HiGHS, SCIP's Benders and mpi-sppy's L-shaped method, on the same samples.

    pip install -e '.[bench]'
    python benchmarks/solve.py DATA [--jobs 2]
    python benchmarks/solve.py DATA --only leopt       (keeps the other contenders' results)
    python benchmarks/solve.py DATA --only             (only redraws)
    python benchmarks/solve.py DATA/smps/ssn:1000 DATA/smps/pgp2 [--output STEM]

DATA stands for the default list. An instance is an SMPS folder, with `:N` to sample N scenarios.
Raw results go to STEM.json, the chart to STEM.png, and the table between two markers in STEM.md.
For DATA, STEM is docs/benchmarks unless it is given.
"""

import argparse
import json
import math
import platform
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path

import psutil
from contenders import TOLERANCE, parts, run_highs, run_leopt, run_mpisppy, run_scip
from harness import MIN_SET_UP, Figures, hardware, limited, table_lines, versions

DEFAULT = (
    *("pgp2", "lands3:10000", "gbd:10000", "20term:1000", "ssn:1000", "storm:1000"),
    *("ssn_rc4:1000", "sgsc:10000", "transship:10000", "env-32928", "saphir-50"),
)
CONTENDERS = {
    "leopt": ("leopt", run_leopt, ("leopt", "numba", "numpy", "highspy")),
    "simplex": ("HiGHS dual simplex", partial(run_highs, "simplex"), ("highspy",)),
    "hipo": ("HiGHS HiPO", partial(run_highs, "hipo"), ("highspy", "highspy-extras")),
    "ipx": ("HiGHS IPX", partial(run_highs, "ipx"), ("highspy",)),
    "scip": ("SCIP Benders", run_scip, ("pyscipopt",)),
    "mpisppy": ("mpi-sppy L-shaped", run_mpisppy, ("mpi-sppy", "pyomo", "mpi4py", "highspy")),
}
"""Each one's title, task and packages."""
AGREEMENT = 10 * TOLERANCE
START = "<!-- benchmarks/solve.py writes from here -->"
END = "<!-- to here -->"
Runs = dict[str, Figures]
"""One instance's, by contender."""


def run(instance: str, name: str, options: argparse.Namespace) -> Figures:
    _, task, packages = CONTENDERS[name]
    limits = {"seconds": options.time_limit, "GB": options.memory_limit}
    figures = limited(task, instance, options.seed, **limits)
    return figures | {
        "limits": limits | {"jobs": options.jobs},
        "versions": f"Python {platform.python_version()}, {versions(*packages)}",
        "hardware": hardware(),
    }


def difference(runs: Runs, name: str) -> float | None:
    """Of this contender's optimum from leopt's, relative to that."""
    ours, theirs = (runs.get(one, {}).get("objective") for one in ("leopt", name))
    return None if None in (ours, theirs) else abs(theirs - ours) / (abs(ours) or 1)


def is_right(runs: Runs, name: str) -> bool:
    return runs[name]["status"] == "done" and (difference(runs, name) or 0) <= AGREEMENT


def _figure(value: float) -> str:
    """To two or three digits, with no exponent."""
    return f"{value:,.0f}" if value >= 10 else f"{value:.{1 - math.floor(math.log10(value))}f}"


def cell(runs: Runs, name: str) -> str:
    if name not in runs:
        return "not run"
    one = runs[name]
    limits = one["limits"]
    memory = f"{one['MB']:,.0f} MB"
    if one["status"] == "done":
        warning = "" if is_right(runs, name) else f", **off by {difference(runs, name):.0e}**"
        return f"{_figure(one['seconds'])} s, {memory}{warning}"
    return {
        "time limit": f">{limits['seconds']:g} s, {memory}",
        "set-up limit": f"set-up >{max(limits['seconds'], MIN_SET_UP):g} s",
        "memory limit": f">{limits['GB']:g} GB",
    }.get(one["status"], one["status"])


def speed_up(runs: Runs) -> str:
    """Over the fastest peer with the same optimum or, if none finished, over the time limit."""
    peers = [name for name in runs if name != "leopt"]
    times = [(runs[name]["seconds"], "") for name in peers if is_right(runs, name)]
    if "seconds" not in runs.get("leopt", {}):
        return "**leopt loses**" if times and "leopt" in runs else ""
    times += [
        (runs[name]["limits"]["seconds"], ">") for name in peers if runs[name]["status"] == "time limit"
    ]
    if not times:
        return ""
    seconds, over = min(times)
    ratio = seconds / runs["leopt"]["seconds"]
    return f"**{_figure(ratio)}x, leopt loses**" if ratio < 1 and not over else f"{over}{_figure(ratio)}x"


def scenarios(runs: Runs) -> str:
    return f"{max(one.get('scenarios', 0) for one in runs.values()):,}"


def row(instance: str, runs: Runs) -> list[str]:
    ours = runs.get("leopt", {})
    differences = [difference(runs, name) for name in runs if name != "leopt"]
    differences = [one for one in differences if one is not None]
    return [
        parts(instance)[0].name,
        scenarios(runs),
        *(cell(runs, name) for name in CONTENDERS),
        speed_up(runs),
        ours.get("method", ""),
        f"{ours['objective']:.8g}" if "objective" in ours else "",
        f"{max(differences):.0e}" if differences else "",
    ]


def report(results: dict[str, Runs], seed: int) -> str:
    every = [one for runs in results.values() for one in runs.values()]

    def distinct(texts: Iterable[str], separator: str = " or ") -> str:
        return separator.join(dict.fromkeys(texts))

    def limit(name: str) -> str:
        return distinct(f"{one['limits'][name]:g}" for one in every)

    packages = [package for one in every for package in one["versions"].split(", ")]
    packages += [one["solver"] for one in every if "solver" in one]
    header = ["Instance", "Scenarios", *(title for title, _, _ in CONTENDERS.values())]
    header += ["Speed-up over the best peer", "leopt's method", "Optimum", "Peers differ by"]
    failures = [
        f"- {CONTENDERS[name][0]} on {instance}: `{one['error']}`"
        for instance, runs in results.items()
        for name, one in runs.items()
        if one["status"] == "failed"
    ]
    paragraphs = [
        "\n".join(table_lines(header, (row(*item) for item in results.items()))),
        "\n".join(failures),
        f"Single runs at seed {seed}, to a gap of {TOLERANCE:g}, each on one thread in its own process, "
        f"{limit('jobs')} at a time, within {limit('seconds')} s and {limit('GB')} GB.\n"
        "Reading files, building models and loading leopt's kernel count in peak memory, but not in time.\n"
        f"{distinct(one['hardware'] for one in every)}.\n{distinct(packages, ', ')}.",
    ]
    return "\n\n".join(filter(None, paragraphs))


def draw(results: dict[str, Runs], file: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    colours = "#000000", "#0072b2", "#009e73", "#56b4e9", "#d55e00", "#cc79a7"
    styles = {
        name: {"marker": marker, "color": colour, "linestyle": "", "markersize": 7 if name == "leopt" else 5}
        for name, marker, colour in zip(CONTENDERS, "osD^vP", colours, strict=True)
    }
    figure = Figure((8, 1.3 + 0.36 * len(results)), layout="constrained")
    solved, unsolved = figure.subplots(1, 2, sharey=True, width_ratios=(2.1, 1))
    reasons = {"time limit": 0, "set-up limit": 0, "memory limit": 1, "failed": 2, "done": 2}
    for y, runs in enumerate(results.values()):
        for place, (name, style) in enumerate(styles.items()):
            if name in runs and is_right(runs, name):
                solved.plot(runs[name]["seconds"], y + 0.11 * (place and place - 3), **style)
            elif name in runs and runs[name]["status"] in reasons:
                x = reasons[runs[name]["status"]] + 0.16 * (place - 2.6)
                unsolved.plot(x, y, markerfacecolor="none", markeredgewidth=0.8, **style)
        for axes in (solved, unsolved) if y % 2 else ():
            axes.axhspan(y - 0.5, y + 0.5, color="0.95", linewidth=0, zorder=0)
    limit = min(one["limits"]["seconds"] for runs in results.values() for one in runs.values())
    solved.axvline(limit, color="0.4", linestyle=":")
    solved.set(xscale="log", xlabel=f"Seconds on one thread (dotted: the limit of {limit:g} s)")
    solved.xaxis.set_major_formatter("{x:g}")
    solved.grid(axis="x", color="0.85")
    names = [f"{parts(instance)[0].name}, {scenarios(runs)}" for instance, runs in results.items()]
    solved.set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5))
    solved.set_ylabel("Instance, scenarios")
    unsolved.set(xlim=(-0.5, 2.5), xticks=range(3), xlabel="Not solved")
    unsolved.set_xticklabels(["Timed\nout", "Out of\nmemory", "Failed or\nwrong"], fontsize=8)
    unsolved.tick_params(length=0)
    for x in (0.5, 1.5):
        unsolved.axvline(x, color="0.85", linewidth=0.8)
    handles = [Line2D([], [], label=CONTENDERS[name][0], **style) for name, style in styles.items()]
    spacing = {"handletextpad": 0, "columnspacing": 0.9, "fontsize": 9}
    figure.legend(handles=handles, loc="outside upper center", ncols=len(handles), frameon=False, **spacing)
    figure.savefig(file, dpi=110)


def write(text: str, page: Path) -> None:
    """Between the markers, which are added at the end of a page that has none."""
    old = page.read_text("utf-8") if page.exists() else ""
    before, marked, rest = old.partition(START)
    after = rest.partition(END)[2] if marked else "\n"
    chart = f"![Solve times of leopt and its peers]({page.with_suffix('.png').name})"
    page.write_text(f"{before}{START}\n\n{chart}\n\n{text}\n\n{END}{after}", "utf-8")


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("instances", nargs="+", help="DATA, or SMPS folders")
    parser.add_argument(
        "--only", nargs="*", choices=CONTENDERS, help="run these, and keep the rest's results"
    )
    parser.add_argument("--jobs", type=int, choices=(1, 2), default=1, help="contenders at once")
    parser.add_argument("--time-limit", type=float, default=60, help="seconds for each solve")
    parser.add_argument(
        "--memory-limit", type=float, help="GB for each; by default they share 90%% of it all"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, metavar="STEM")
    options = parser.parse_args()
    if len(options.instances) == 1 and (smps := Path(options.instances[0], "smps")).is_dir():
        options.instances = [str(smps / instance) for instance in DEFAULT]
        options.output = options.output or Path(__file__).parents[1] / "docs" / "benchmarks"
    for instance in options.instances:
        if not parts(instance)[0].exists():
            parser.error(f"There is no {parts(instance)[0]}.")
    if options.output and not options.output.parent.is_dir():
        parser.error(f"There is no folder {options.output.parent}.")
    share = round(0.9 * psutil.virtual_memory().total / 2**30 / options.jobs, 1)
    options.memory_limit = options.memory_limit or share
    return options


def main() -> None:
    options = arguments()
    raw = options.output and options.output.with_suffix(".json")
    stored = {"format": 1, "seed": options.seed, "results": {}}
    if options.only is not None and raw and raw.exists():
        stored = json.loads(raw.read_text("utf-8"))
        if (stored["format"], stored["seed"]) != (1, options.seed):
            sys.exit(f"{raw} is of another format or seed. Run every contender, or name another --output.")
    results = stored["results"]
    pool = ThreadPoolExecutor(options.jobs)
    pending = {}
    for instance in options.instances:
        for name in CONTENDERS if options.only is None else options.only:
            results.setdefault(Path(instance).name, {})
            pending[pool.submit(run, instance, name, options)] = Path(instance).name, name
    try:
        for count, future in enumerate(as_completed(pending), 1):
            instance, name = pending[future]
            results[instance][name] = future.result()
            print(
                f"{count}/{len(pending)} {instance}, {name}: {cell(results[instance], name)}", file=sys.stderr
            )
            if raw:
                raw.write_text(json.dumps(stored, indent=1) + "\n", "utf-8")
    finally:
        pool.shutdown(cancel_futures=True)
    # In the columns' order, whichever finished first.
    results = {key: {n: runs[n] for n in CONTENDERS if n in runs} for key, runs in results.items() if runs}
    if not results:
        sys.exit("There are no stored results to redraw.")
    print(text := report(results, options.seed))
    if options.output:
        draw(results, options.output.with_suffix(".png"))
        write(text, options.output.with_suffix(".md"))


if __name__ == "__main__":
    main()
