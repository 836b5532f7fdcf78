"""`leopt certify`, and `leopt solve --method sd`."""

import pytest
from scipy import stats

from leopt.cli.progress import _Latest
from leopt.core import Progress

BEST = stats.norm.ppf(2 / 3, [40, 60], 8)


@pytest.fixture
def shop(leopt):
    model = leopt.read("shop.py").replace('nonneg=True, name="demand"', 'name="demand"')
    leopt.write("shop.py", model + "distribution = leopt.Normal([40, 60], 8)\n")
    return leopt


def test_a_certificate_is_shown_saved_and_drawn(shop):
    shown = shop("certify shop.py --tolerance 0.002 --out plan.json --plot gap.svg").stdout
    assert shown.startswith("Certified: the decision is within")
    assert "Tolerance" in shop.read("gap.svg")
    record = shop.json("certify shop.py --tolerance 0.002")
    assert (record["format"], record["certified"], record["maximize"]) == (1, True, True)
    assert record["decision"]["order"] == pytest.approx(BEST, abs=0.1)
    assert record["lower"] <= record["objective"] <= record["upper"]
    assert record["rounds"][-1]["gap"] == record["gap"] <= 0.002
    fresh = shop.json("evaluate shop.py --decision plan.json --samples 2000")
    assert fresh["mean"] == pytest.approx(record["objective"], rel=0.02)


def test_a_poor_decision_and_a_time_limit_exit_with_four(shop):
    shop.write("mine.json", '{"fish": 20, "[red]": 60}')
    record = shop.json("certify shop.py --decision mine.json", status=4)
    assert (record["status"], record["certified"]) == ("settled", False)
    assert record["gap"] > 0.2
    late = shop("certify shop.py --time-limit 0 --plot gap.svg", status=4).stdout
    assert "no bound" in late
    assert "gap.svg was not written" in late


def test_stochastic_decomposition(shop):
    solved = shop.json("solve shop.py --method sd --preset loose --plot path.svg")
    assert (solved["status"], solved["bound"]) == ("converged", None)
    assert solved["decision"]["order"] == pytest.approx(BEST, abs=1)
    assert "incumbent" in shop.read("path.svg")
    compromise = shop.json("certify shop.py --method sd --preset loose")["compromise"]
    assert compromise["replications"] == 4
    assert compromise["distance"] < 0.01


def test_bad_options(shop):
    assert "--preset is for" in shop.error("certify shop.py --preset loose")
    assert ".svg" in shop.error("certify shop.py --plot gap.png")
    assert "is an input" in shop.error("certify shop.py --out shop.py")


def test_the_live_line_shows_bounds_and_samples():
    line = _Latest()
    line.report(Progress("Round 2", 3, 10, 9.9, 9.7, 12_000, 0.021))
    assert str(line).startswith("Round 2, 3 of 10, objective 9.9, bound 9.7, gap 2.1%, 12,000 scenarios")
