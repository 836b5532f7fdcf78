import gzip
import re

import pytest
from formats.smps_samples import BLOCKS, CORE, TIME, dense, write

from leopt import InputError, read_smps
from leopt.formats import text


def assert_refused(folder, extension, line, message):
    with pytest.raises(
        InputError, match=rf"shop\.{extension}, line {line}: .*{re.escape(message)}"
    ) as refusal:
        read_smps(folder)
    assert refusal.value.place.endswith(f"shop.{extension}, line {line}")


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("X2 COST 2", "X2 COST nan", 11, "'nan' is not a number"),
        ("X2 COST 2", "X2 COST 2,5", 11, "'2,5' is not a number"),
        ("X2 COST 2", "X2 COST 2_5", 11, "'2_5' is not a number"),
        ("X2 COST 2", "X2 COST inf", 11, "must be finite"),
        ("X2 COST 2", "X2 CAST 2", 11, "no row 'CAST'"),
        ("X2 COST 2", "X1 COST 2", 11, "second value"),
        ("X2 COST 2", "X 2 COST 2", 11, "expected a column"),
        (" L STOCK", " L CAP", 5, "declared twice"),
        (" N COST", " L COST", 2, "no objective"),
        ("B MIX 6", "C CAP 10", 17, "second RHS set"),
        ("B MIX 6", "B CAP 6", 17, "second RHS value"),
        ("B MIX 6", "B MIX 1e30", 17, "infinite right-hand side"),
        ("R DEMAND", "R COST", 19, "has a range"),
        ("UP BND Y2", "SC BND Y2", 21, "'SC' is not supported"),
        ("UP BND Y2 8", "LO BND Y2 1e30", 21, "infinite bound"),
        ("UP BND Y2", "UP BND Y3", 21, "no column 'Y3'"),
        ("BOUNDS", "QUADOBJ", 20, "'QUADOBJ' is not supported"),
        ("ENDATA\n", "ENDATA\nQMATRIX\nENDATA\n", 23, "after ENDATA"),
        ("BOUNDS\n", "BOUNDS", 20, "a new line after BOUNDS"),
        (" UP BND Y2 8", " UP BND Y2 8\n FX BND Y2 7", 22, "second upper bound"),
        (" UP BND Y2 8", " UP BND Y2 8\n PL WIDE Y2", 22, "second BOUNDS set"),
        (" X1 STOCK", " M 'MARKER' 'INTORG'\n X1 STOCK", 11, "inside and outside the integer markers"),
        (" Y2 COST", "TIME COST", 14, "'TIME' is not supported"),
        ("X2 COST 2", "X\0 COST 2", 11, "zero byte"),
        ("ROWS", "OBJSENSE UP\nROWS", 2, "MIN or MAX"),
    ],
)
def test_core_errors(tmp_path, old, new, line, message):
    assert_refused(write(tmp_path, core=CORE.replace(old, new)), "cor", line, message)


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        (
            "ENDATA",
            " Y2 MIX THREE\nENDATA",
            5,
            "'Y2' in the 'THREE' stage, but it appears in the 'TWO'-stage",
        ),
        (" X1 CAP ONE\n Y1 STOCK TWO\n", "", 3, "0 stages,"),
        ("Y1 STOCK", "Y1 R5", 4, "no row 'R5'"),
        (
            "Y1 STOCK",
            "Y1 DEMAND",
            4,
            "'Y1' in the second stage, but it appears in the first-stage row 'STOCK'",
        ),
        ("X1 CAP", "X2 CAP", 3, "must start at the core's first"),
        ("Y1 STOCK", "Y9 STOCK", 4, "shop.cor has no column 'Y9'"),
    ],
)
def test_time_errors(tmp_path, old, new, line, message):
    assert_refused(write(tmp_path, time=TIME.replace(old, new)), "tim", line, message)


@pytest.mark.parametrize(
    ("stoch", "line", "message"),
    [
        ("CHANCE JOINT\n", 2, "only individual chance"),
        ("CHANCE\n L C DEMAND 0.9\n", 3, "expected G"),
        ("CHANCE\n G C CAP 0.9\n", 3, "CAP is a first-stage row"),
        ("ICC\n", 2, "'ICC' is not supported"),
        ("INDEP GAMMA\n", 2, "INDEP GAMMA is not supported"),
        ("BLOCKS LINTR\n", 2, "BLOCKS LINTR is not supported"),
        (BLOCKS.replace("0.75", "0.7"), 3, "block A sum to 0.95"),
        (BLOCKS.replace("0.75", "-0.75"), 6, "between 0 and 1"),
        (BLOCKS.replace("DEMAND 2", "DEMAND NaN"), 7, "not a number"),
        (BLOCKS.replace("Y1", "Y7"), 5, "no column 'Y7'"),
        (BLOCKS + " B DEMAND 3\n", 7, "two values in one realization"),
        (BLOCKS + " B CAP 3\n", 8, "RHS:CAP is in a first-stage row or bound"),
        (BLOCKS + " UP BND Y1 3\n", 8, "infinite in the core"),
        (BLOCKS + "INDEP DISCRETE\n RHS MIX 1 1\n", 9, "already random, by line 4"),
        ("BLOCKS DISCRETE\n B DEMAND 1\n", 3, "starts with BL"),
        ("INDEP UNIFORM\n UP BND X1 1 2\n", 3, "UP:X1 is in a first-stage row or bound"),
        ("INDEP DISCRETE\n Y1 CAP 1 1\n", 3, "second-stage column in a first-stage row"),
        ("INDEP DISCRETE\n B DEMAND 1 MIX 2 1\n", 3, "expected"),
        ("INDEP DISCRETE ADD\n UP BND Y1 1 1\n", 3, "ADD needs a finite UP:Y1"),
        ("INDEP NORMAL\n B DEMAND 1 -1\n", 3, "variance"),
        ("INDEP NORMAL\n R DEMAND 1 1\n", 3, "changes sign"),
        ("INDEP DISCRETE\n B DEMAND 1 5 TWO 1\n", 3, "expected"),
        ("INDEP DISCRETE MULTIPLY\n B DEMAND 9e19 1\n", 3, "infinite after MULTIPLY"),
        (BLOCKS.replace("0.75\n", "0.75"), 6, "expected BL"),
        (
            "SCENARIOS\n SC A ROOT .5 TWO\n FX BND Y2 3\n SC B ROOT .5 TWO\n",
            4,
            "fixed here, but not in the core",
        ),
        ("SCENARIOS\n SC A B .5 TWO\n SC B A .5 TWO\n", 3, "parent 'B' must come before"),
        ("INDEP UNIFORM\n B DEMAND 2 1\n", 3, "above the upper limit"),
        ("SCENARIOS\n SC A B 1 TWO\n", 3, "parent 'B'"),
        ("SCENARIOS\n SC A ROOT .5 TWO\n SC A ROOT .5 TWO\n", 4, "declared twice"),
    ],
)
def test_stoch_errors(tmp_path, stoch, line, message):
    assert_refused(write(tmp_path, stoch), "sto", line, message)


def test_a_lost_period_does_not_make_the_model_deterministic(tmp_path):
    assert_refused(write(tmp_path, time=TIME.replace(" Y1 STOCK TWO\n", "")), "sto", 3, "only 1 stage")


@pytest.mark.parametrize("name", ["shop.cor", "shop.tim", "shop.sto"])
def test_a_file_cut_anywhere_is_an_error(tmp_path, name):
    whole = (write(tmp_path) / name).read_text().rstrip()
    for length in range(len(whole)):
        (tmp_path / name).write_text(whole[:length])
        with pytest.raises(InputError, match=rf"{name}, line \d+: .*truncated"):
            read_smps(tmp_path)


def test_damaged_and_oversized_gzip(tmp_path, monkeypatch):
    (write(tmp_path) / "shop.cor").unlink()
    packed = gzip.compress(CORE.encode() + b"\n" * 2000)
    for damaged in (packed[:-6], packed[:20] + b"\xff" * 9 + packed[29:], CORE.encode()):
        (tmp_path / "shop.cor.gz").write_bytes(damaged)
        with pytest.raises(InputError, match=r"Cannot read .*shop\.cor\.gz"):
            read_smps(tmp_path)
    (tmp_path / "shop.cor.gz").write_bytes(packed)
    monkeypatch.setattr(text, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="limit of 1,000 bytes"):
        read_smps(tmp_path)


def test_line_numbers_hold_in_a_long_file(tmp_path):
    stoch = BLOCKS + ("*" + "x" * 99 + "\n") * 25_000 + " B MIX oops\n"
    assert_refused(write(tmp_path, stoch), "sto", 25_008, "'oops'")


def test_no_number_can_change_unnoticed(tmp_path):
    def meaning():
        problem, scenarios = read_smps(tmp_path)
        return repr([scenarios.weights, *(dense(problem, xi) for xi in scenarios.values)])

    for name, stoch in [("shop.cor", ""), ("shop.sto", BLOCKS)]:
        path = write(tmp_path, stoch) / name
        original, before = path.read_text(), meaning()
        for number in re.finditer(r"(?<= )-?[\d.]+", original):
            changed = float(number.group()) + 0.01
            path.write_text(f"{original[: number.start()]}{changed}{original[number.end() :]}")
            assert meaning() != before
