import inspect
import shutil

import pytest

from leopt.examples import inventory
from leopt.examples.allocation import experiment
from leopt.examples.catalog import EXAMPLES


def test_the_list_names_every_example_and_its_files(leopt):
    assert list(leopt.json("example")["examples"]) == list(EXAMPLES)
    assert "needs Advertising.csv" in leopt("example").stdout


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_entry_fits_its_function(name):
    example = EXAMPLES[name]
    parameters = list(inspect.signature(example.load()).parameters)
    assert parameters[len(example.files) :] == ["seed"] * example.seeded


def test_hedging_gives_the_exact_values(leopt):
    rows = leopt.json("example hedging")["tables"]["Capacities"]
    assert [row["expected rejects"] for row in rows] == pytest.approx([2.010325, 1.695525, 1.077345])
    for row, plan in zip(rows, [(5, 5, 0), (3, 3, 1), (None, None, None)], strict=True):
        assert (row["AB"], row["BC"], row["AC"]) == pytest.approx(plan)
    assert "1.695525" in leopt("example hedging").stdout


def test_the_seed_reaches_the_example(leopt):
    usual, zero, one = (leopt.json(f"example bakery {seed}") for seed in ("", "--seed 0", "--seed 1"))
    assert usual == zero != one


def test_the_svm_matches_scikit_learn_on_the_banknotes_under_any_file_name(leopt, data):
    shutil.copy(data / "classification" / "banknote_authentication.csv", "notes.txt")
    for source in data, "notes.txt":
        rows = {
            row["of"]: row for row in leopt.json("example svm --plot a.svg", source)["tables"]["Hyperplanes"]
        }
        assert rows["objective"]["leopt"] == pytest.approx(rows["objective"]["SVC"], rel=1e-5)


def test_wyndor_prints_its_three_tables(leopt, data):
    assert [title[:7] for title in leopt.json("example wyndor --plot a.svg", data)["tables"]] == [
        f"Table {number}" for number in (5, 6, 7)
    ]


def test_plots_are_saved(leopt, monkeypatch):
    monkeypatch.setattr(inventory, "POLICIES", {"history": inventory.POLICIES["History alone"]})
    monkeypatch.setattr(experiment, "SIZES", {"quick": experiment.Size(1, 2, 5)})
    monkeypatch.setattr(experiment, "TRAINING_ROWS", {3: (10,)})
    for name in "inventory", "allocation", "hedging":
        assert leopt.json(f"example {name} --plot {name}.svg")["tables"]
        assert "<svg" in leopt.read(f"{name}.svg")


def test_files_are_known_by_name_in_any_order(tmp_path):
    files = [tmp_path / name for name in EXAMPLES["restaurant"].files]
    for file in files:
        file.touch()
    assert EXAMPLES["restaurant"].locate(files[::-1]) == files


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("windor", "Choose from bakery"),
        ("dispatch-illinois", "pglib_opf_case200_activ.m, REAL_TIME_wind.csv, from github.com/power-grid"),
        ("svm .", "needs banknote_authentication.csv"),
        ("svm absent.csv", "no file or folder absent.csv"),
        ("wyndor shop.py", "Cannot use shop.py"),
        ("hedging shop.py", "takes no data"),
        ("bakery --plot a.svg", "takes no --plot"),
        ("hedging --seed 1", "takes no --seed"),
        ("capacity --plot a.png", "takes a .svg"),
    ],
)
def test_bad_input_names_its_cause(leopt, arguments, message):
    assert message in leopt.error(f"example {arguments}")
