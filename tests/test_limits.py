"""Past a limit, a command refuses within little memory. docs/limits.md gives the limits that the code has."""

import gzip
import importlib
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest
from formats.smps_samples import CORE, write

import leopt

CAPPED = """
import resource, sys
import leopt.cli.details, leopt.cli.inputs.scenarios, leopt.cli.running, leopt.solvers.solve
from leopt.cli import main

held = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (held + int(sys.argv.pop(1)) * 2**20,) * 2)
main()
"""
ROWS = range(20_000)


def with_rows(count):
    return CORE.replace(" E MIX\n", " E MIX\n" + "".join(f" L R{row}\n" for row in ROWS[:count]))


def coins(folder, count):
    """A few lines for 2 ** count scenarios."""
    lines = (f" RHS R{row} {value} 0.5\n" for row in ROWS[:count] for value in (1, 2))
    return write(folder, "INDEP DISCRETE\n" + "".join(lines), with_rows(count))


def refusal(megabytes, *arguments):
    if sys.platform != "linux":
        pytest.skip("only Linux enforces a cap on memory")
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, str(megabytes), *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"},
        timeout=120,
    )
    assert done.returncode == 2, done.stderr
    return " ".join(done.stderr.split())


@pytest.mark.parametrize(
    ("count", "command", "advice"),
    [
        (200, "solve", "--samples 1000"),
        (23, "solve --samples 1000000000000", "Draw fewer"),
        (23, "solve --method extensive", "--method lshaped"),
        (23, "solve --method extensive --samples 9000000", "--method lshaped"),
        (23, "export out.mps", "Use fewer scenarios"),
        (23, "export out.mps --samples 9000000", "Use fewer scenarios"),
    ],
)
def test_too_many_scenarios_are_refused_before_they_are_listed(tmp_path, count, command, advice):
    name, *rest = command.replace("out.mps", "OUT").split()
    rest = [tmp_path / "out.mps" if word == "OUT" else word for word in rest]
    assert advice in refusal(200, name, coins(tmp_path, count), *rest)


@pytest.mark.parametrize("ties", ["CHANCE\n G C DEMAND 0.9\n", ""])
def test_auto_refuses_an_extensive_form_that_it_cannot_avoid(tmp_path, ties):
    core = with_rows(5000) if ties else with_rows(5000).replace("ENDATA", " UI BND Y1 9\nENDATA")
    write(tmp_path, "INDEP UNIFORM\n B DEMAND 1 2\n" + ties, core)
    assert "past the limit of 50,000,000" in refusal(200, "solve", tmp_path, "--samples", 20_000)


@pytest.mark.parametrize("blocks", [1, 4])
def test_a_short_file_that_inherits_too_many_values_is_refused(tmp_path, blocks):
    height, stoch = 16_000, "BLOCKS DISCRETE\n"
    for block in range(blocks):
        start = f" BL B{block} TWO {1 / height}\n"
        stoch += start + "".join(f" RHS R{row} 1\n" for row in ROWS[block::blocks]) + start * (height - 1)
    write(tmp_path, stoch, with_rows(len(ROWS)))
    assert "past the limit of 250,000,000 values" in refusal(200, "solve", tmp_path)


def test_a_small_archive_of_a_huge_file_is_refused(tmp_path):
    (write(tmp_path) / "shop.sto").unlink()
    (tmp_path / "shop.sto.gz").write_bytes(gzip.compress(b"\n" * 10**7) * 1000)
    assert "limit of 500,000,000 bytes" in refusal(700, "solve", tmp_path)


def test_scenarios_take_little_more_memory_than_their_values(tmp_path):
    def peak(make):
        tracemalloc.start()
        try:
            return make().values.nbytes, tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    _, distribution = leopt.read_smps(coins(tmp_path, 18))
    start = " BL A TWO 0.0005\n"
    stoch = "BLOCKS\n" + start + "".join(f" RHS R{row} 1\n" for row in ROWS[:2000]) + start * 1999
    write(tmp_path, stoch, with_rows(2000))
    for make in (
        distribution.enumerate,
        lambda: distribution.sample(10**6, 0),
        lambda: leopt.read_smps(tmp_path)[1],
    ):
        needed, used = peak(make)
        assert used < 2.5 * needed


LIMITS = {
    "Scenarios listed": "core.distributions.base MAX_SCENARIOS",
    "Values in those": "core.distributions.base MAX_VALUES",
    "Size of an extensive form": "solvers.method MAX_SIZE",
    "Tenders of one component": "solvers.dual.tables _MAX_TENDERS",
    "Solutions in those tables": "solvers.dual.tables _MAX_POINTS",
    "Scenarios under `Wasserstein`": "core.risk.wasserstein MAX_SCENARIOS",
    "Uniform numbers": "core.distributions.sampling _MAX_SOBOL",
    "First-stage variables": "solvers.sd.method _MAX_DECISIONS",
    "`most_observations`": "solvers.sd.method _MAX_OBSERVATIONS",
    "Bytes of SD": "solvers.sd.store MAX_BYTES",
    "Bytes of an input": "formats.text MAX_BYTES",
    "Bytes of an exported": "formats.text MAX_BYTES",
    "Values in the discrete": "core.distributions.base MAX_VALUES",
    "Cells of a table": "formats.tables.grid MAX_CELLS",
    "Candidates": "selection.compare.candidates MAX_CANDIDATES",
    "Folds": "selection.compare.splits MAX_FOLDS",
    "`resamples`": "selection.compare.compare MAX_RESAMPLES",
    "`points`": "assess.frontier _MAX_POINTS",
    "Coefficients of the exact": "spo.reformulation MAX_COEFFICIENTS",
    "`epochs`": "spo.regressor MAX_EPOCHS",
    "Rows or columns of a matrix": "meals.completion.entries _MAX_LINES",
    "Entries of a filled": "meals.completion.soft_impute _MAX_CELLS",
    "People": "meals.household MAX_PEOPLE",
    "Days": "meals.household MAX_DAYS",
    "Recipes": "meals.recipes _MAX_RECIPES",
    "Rows of a meal": "meals.sheets _MAX_ROWS",
    "Speed readings": "routing.readings _MAX_READINGS",
    "Kilometres": "routing.network _LONGEST",
}


@pytest.mark.parametrize("what", LIMITS)
def test_the_page_gives_the_limit_that_the_code_has(what):
    module, name = LIMITS[what].split()
    page = (Path(__file__).parents[1] / "docs" / "limits.md").read_text("utf-8")
    (row,) = (line for line in page.splitlines() if line.startswith(f"| {what}"))
    assert row.split("|")[2].strip() == f"{getattr(importlib.import_module(f'leopt.{module}'), name):,}"
