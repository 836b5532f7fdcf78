"""`leopt solve` on multistage models, with SDDP.jl's hydro-thermal example and values worked by hand."""

import pytest

from leopt import load

HYDRO = """\
import cvxpy as cp
import leopt

water = cp.Parameter(nonneg=True, name="water", value=200)
rain = cp.Parameter(nonneg=True, name="rain")
fuel = cp.Parameter(name="fuel", value=1)
hydro = cp.Variable(nonneg=True, name="hydro")
thermal = cp.Variable(nonneg=True, name="thermal")
left = cp.Variable(bounds=[0, 200], name="left")
model = cp.Problem(cp.Minimize(fuel * thermal), [hydro + thermal == 150, left <= water + rain - hydro])
period = leopt.from_cvxpy(model, first_stage=[], uncertain=[rain], state={water: left})
problem = leopt.Multistage(period, periods=3)
"""
FUEL = "--known fuel=50,100,150"
ROWS = "".join(f"{period},{rain},{50 * period}\n" for rain in (0, 50, 100) for period in (3, 1, 2))


@pytest.fixture
def hydro(leopt):
    leopt.write("bare.py", HYDRO)
    leopt.write("hydro.py", HYDRO + "process = leopt.Scenarios([0, 50, 100])\n")
    leopt.write("rain.csv", "rain\n0\n50\n100\n")
    leopt.write("dry.csv", "period,rain\n0,0\n1,0\n2,0\n2,100\n")
    leopt.write("periods.csv", f"Period,rain,fuel\n{ROWS}")
    return leopt


@pytest.mark.parametrize(
    ("arguments", "value"),
    [
        (f"hydro.py {FUEL} --jobs 2", 25_000 / 3),
        (f"bare.py {FUEL} --scenarios rain.csv", 25_000 / 3),
        ("bare.py --scenarios periods.csv", 25_000 / 3),
        ("bare.py --scenarios dry.csv --known water=0 --risk cvar:0.5", 450),
        ("hydro.py --known water=0", 300),
    ],
)
def test_values(hydro, arguments, value):
    found = hydro.json(f"solve {arguments}")
    assert (found["status"], found["objective"]) == ("optimal", pytest.approx(value))
    assert "trained" not in found


def test_the_screen_and_the_files(hydro):
    screen = " ".join(hydro(f"solve hydro.py {FUEL} --out policy.json --plot policy.svg").stdout.split())
    assert "Objective 8333.3333 (minimized)" in screen
    assert "Marginal value" in screen
    assert "<svg" in hydro.read("policy.svg")
    last = load(hydro.folder / "policy.json").decide(period=2, known={"water": 20}, outcome=50)
    assert last["thermal"] == pytest.approx(80)


def test_a_stopped_training_resumes(hydro):
    command = f"solve hydro.py {FUEL} --checkpoint kept"
    assert hydro.json(f"{command} --time-limit 0", status=4)["bound"] is None
    assert hydro.json(command)["status"] == "optimal"
    assert hydro.json(f"{command} --time-limit 0")["objective"] == pytest.approx(25_000 / 3)
    assert "seed was 0" in hydro.error(f"{command} --seed 1")


def test_smps(leopt, data):
    found = leopt.json("solve", data / "multistage" / "lands-3stage-indep", "--out", "first.csv")
    assert found["objective"] == pytest.approx(719.2066667)
    assert leopt.read("first.csv").startswith("X1,X2,X3,X4\n")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("solve bare.py", "defines no `process`"),
        ("solve hydro.py --samples 9", "--samples is for a two-stage model"),
        ("solve hydro.py --out first.csv", "no decision for first.csv"),
        ("solve bare.py --scenarios gap.csv", "has the periods 1, 3, but it must count 3 periods"),
        ("solve bare.py --scenarios paths.csv", "joins the rows into paths"),
        ("solve shop.py --scenarios shop.csv --checkpoint kept", "Only the training of a multistage model"),
        ("certify hydro.py", "takes only two stages"),
        ("export hydro.py out.cor", "takes only two stages"),
    ],
)
def test_refusals(hydro, command, message):
    hydro.write("gap.csv", "period,rain\n1,0\n3,0\n")
    hydro.write("paths.csv", "path,period,rain\n0,0,0\n")
    hydro.write("shop.csv", "fish,[red]\n1,2\n")
    assert message in " ".join(hydro.error(command).split())
