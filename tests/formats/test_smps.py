import gzip
import subprocess
import sys
from math import inf

import numpy as np
import pytest
from formats.smps_samples import BLOCKS, CORE, TIME, dense, write
from numpy.testing import assert_allclose, assert_equal

from leopt import Independent, InputError, Scenarios, read_smps, solve, write_smps


def test_a_block_inherits_from_its_first_realization(tmp_path):
    problem, scenarios = read_smps(write(tmp_path))
    assert isinstance(scenarios, Scenarios)
    assert scenarios.exact
    assert problem.uncertain.names == scenarios.columns == ("RHS:DEMAND", "RHS:MIX", "Y1:COST")
    assert_equal(scenarios.values, [[5, 7, -4], [2, 7, -4]])
    assert_allclose(scenarios.weights, [0.25, 0.75])
    assert problem.notes == ()
    assert_equal(
        dense(problem, scenarios.values[1]),
        {
            "cost": [1, 2, -4, 5],
            "offset": 0,
            "lower": [0, 0, 0, 0],
            "upper": [inf, inf, inf, 8],
            "integer": [False] * 4,
            "row_lower": [-inf, -inf, 2, 7],
            "row_upper": [10, 0, 5, 7],
            "matrix": [[1, 1, 0, 0], [-1, 0, 1, 0], [0, 0, 1, 1], [0, 0, 2, 0]],
        },
    )


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("REPLACE", [[2, 6], [2, 3], [2, 3], [4, 5]]),
        ("ADD", [[6, 6], [6, 9], [6, 9], [4, 11]]),
        ("MULTIPLY", [[8, 6], [8, 18], [8, 18], [4, 30]]),
    ],
)
def test_scenarios_inherit_from_their_parents(tmp_path, mode, expected):
    stoch = f"""SCENARIOS DISCRETE {mode}
 SC A 'ROOT' 0.1 ONE
 RHS DEMAND 2
 SC B A 0.2 TWO
 RHS MIX 3
 SC C B 0.3 TWO -10
 SC D ROOT 0.4 TWO
 RHS MIX 5
"""
    _, scenarios = read_smps(write(tmp_path, stoch))
    assert_equal(scenarios.values, expected)
    assert_allclose(scenarios.weights, [0.1, 0.2, 0.3, 0.4])


def test_independent_families_beside_a_block(tmp_path):
    stoch = """INDEP NORMAL ADD
 X1 COST 2 TWO 9
INDEP UNIFORM MULTIPLY
 X1 STOCK 1 2
INDEP DISCRETE
 Y2 MIX 1 0.5
 B COST 10 Stage 2 1
 Y2 MIX 3 0.5
"""
    problem, distribution = read_smps(write(tmp_path, stoch + BLOCKS))
    assert isinstance(distribution, Independent)
    assert problem.uncertain.names[:4] == ("X1:COST", "X1:STOCK", "Y2:MIX", "RHS:COST")
    assert_allclose(distribution.mean, [3, -1.5, 2, 10, 2.75, 7, -4])
    assert distribution.sample(20_000, rng=0).values[:, 0].std() == pytest.approx(3, rel=0.02)
    assert_equal(np.transpose(distribution.support)[1], [-2, -1])
    model = dense(problem, distribution.mean)
    assert (model["cost"][0], model["matrix"][1, 0], model["matrix"][3, 3], model["offset"]) == (
        3,
        -1.5,
        2,
        -10,
    )


@pytest.mark.parametrize(
    ("row_type", "width", "limits"),
    [
        ("G", 2, (9, 11)),
        ("G", -2, (9, 11)),
        ("L", 2, (7, 9)),
        ("L", -2, (7, 9)),
        ("E", 2, (9, 11)),
        ("E", -2, (7, 9)),
    ],
)
@pytest.mark.parametrize("is_random", [False, True])
def test_a_range_moves_with_the_right_hand_side(tmp_path, row_type, width, limits, is_random):
    core, stoch = CORE.replace("G DEMAND", f"{row_type} DEMAND"), "INDEP DISCRETE\n B DEMAND 9 1\n"
    if is_random:
        stoch += f" R DEMAND {width} 1\n"
    else:
        core = core.replace("R DEMAND 3", f"R DEMAND {width}")
    problem, distribution = read_smps(write(tmp_path, stoch, core))
    model = dense(problem, distribution.mean)
    assert (model["row_lower"][2], model["row_upper"][2]) == limits


def test_random_bounds(tmp_path):
    stoch = (
        "INDEP DISCRETE\n UP BND Y1 3 TWO 1\n LO BND Y1 -1 1\nBLOCKS DISCRETE\n BL A TWO 1\n FX BND Y2 4\n"
    )
    problem, distribution = read_smps(write(tmp_path, stoch))
    model = dense(problem, distribution.mean)
    assert problem.uncertain.names == ("UP:Y1", "LO:Y1", "FX:Y2")
    assert_equal([model["lower"][2:], model["upper"][2:]], [[-1, 4], [3, 4]])


@pytest.mark.parametrize(
    ("bounds", "expected", "note"),
    [
        ("LO BND Y2 -1D1", (-10, inf, False), ""),
        ("UP Y2 3", (0, 3, False), ""),
        ("FX BND Y2 3", (3, 3, False), ""),
        ("FR Y2", (-inf, inf, False), ""),
        ("MI BND Y2\n UI BND Y2 1", (-inf, 1, True), ""),
        ("UP BND Y2 1\n PL BND Y2", (0, inf, False), ""),
        ("BV BND Y2 1", (0, 1, True), ""),
        ("LI BND Y2 2\n UP BND Y2 1e30", (2, inf, True), ""),
        ("UP BND Y2 -2", (-inf, -2, False), "negative upper bound"),
    ],
)
def test_bound_types(tmp_path, bounds, expected, note):
    problem, distribution = read_smps(write(tmp_path, core=CORE.replace("UP BND Y2 8", bounds)))
    model = dense(problem, distribution.mean)
    assert tuple(model[name][3] for name in ("lower", "upper", "integer")) == expected
    assert [note in one for one in problem.notes] == [True] * bool(note)


def test_marked_columns_are_binary_unless_they_have_a_bound(tmp_path):
    core = CORE.replace(" X2 COST", " M 'MARKER' 'INTORG'\n X2 COST").replace(
        "RHS\n", " M 'MARKER' 'INTEND'\nRHS\n"
    )
    problem, distribution = read_smps(write(tmp_path, core=core))
    model = dense(problem, distribution.mean)
    assert_equal([model["integer"], model["upper"]], [[0, 1, 1, 1], [inf, 1, 1, 8]])
    assert "binary: X2, Y1." in problem.notes[0]


@pytest.mark.parametrize(
    ("header", "option", "maximize"),
    [
        ("", None, False),
        ("", True, True),
        ("OBJSENSE\n MAX\n", None, True),
        ("OBJSENSE MAXIMIZE\n", None, True),
        ("OBJSENSE MAX\n", False, False),
    ],
)
def test_sense_and_constant(tmp_path, header, option, maximize):
    core = CORE.replace("ROWS", header + "ROWS").replace("B MIX 6", "B MIX 6 COST -7")
    problem, distribution = read_smps(write(tmp_path, core=core), maximize=option)
    model = dense(problem, distribution.mean)
    assert problem.maximize == maximize
    assert_equal([model["cost"], model["offset"]], [[1, 2, -4, 5], 7])


def test_an_explicit_time_file_may_interleave_the_stages(tmp_path):
    time = """TIME
PERIODS EXPLICIT
 ONE
 TWO
ROWS
 COST ONE
 CAP TWO
 STOCK TWO
 DEMAND TWO
 MIX ONE
COLUMNS
 X1 ONE
 X2 TWO
 Y1 ONE
 Y2 TWO
ENDATA
"""
    problem, _ = read_smps(write(tmp_path, "", time=time))
    assert (problem.first.variables.names, problem.first.constraints.names) == (("X1", "Y1"), ("MIX",))
    assert_equal(dense(problem, [])["matrix"], [[0, 2, 0, 0], [1, 0, 1, 0], [-1, 1, 0, 0], [0, 1, 0, 1]])
    with pytest.raises(InputError, match="COLUMNS gives no period for X2"):
        read_smps(write(tmp_path, "", time=time.replace(" X2 TWO\n", "")))


def test_first_stage_data_that_never_vary_are_no_part_of_xi(tmp_path):
    stoch = "SCENARIOS\n SC A ROOT 0.5 ONE\n B CAP 12\n UP BND X2 3\n SC B A 0.5 TWO\n"
    problem, scenarios = read_smps(write(tmp_path, stoch))
    assert (scenarios.values.shape, scenarios.exact) == ((1, 0), True)
    assert (problem.first.row_upper.base[0], problem.first.upper.base[1]) == (12, 3)


def test_only_real_rounding_gets_a_note(tmp_path):
    problem, scenarios = read_smps(write(tmp_path, BLOCKS.replace("0.75", "0.74")))
    assert problem.notes == ("Probabilities were rescaled to sum to 1: block A (sum 0.99).",)
    assert_allclose(scenarios.weights, [25 / 99, 74 / 99])
    assert read_smps(write(tmp_path, BLOCKS.replace("0.75", "0.750000001")))[0].notes == ()


def test_names_that_look_like_keywords(tmp_path):
    core, time, stoch = (
        text.replace("Y1", "BL").replace("Y2", "UP").replace("MIX", "UP")
        for text in (CORE, TIME, BLOCKS + "INDEP DISCRETE\n Y2 MIX 9 1\n UP BND Y2 5 1\n")
    )
    problem, distribution = read_smps(write(tmp_path, stoch, core, time))
    assert problem.uncertain.names == ("RHS:DEMAND", "RHS:UP", "BL:COST", "UP:UP", "UP:UP'")
    assert_equal(distribution.mean[2:], [-4, 9, 5])


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: data.replace(b" ", b"\t"),
        lambda data: b" " + data.replace(b"\n", b"\n "),
        lambda data: data.replace(b"\n", b"\n* caf\xe9 \x85 x\n\n"),
        lambda data: b"\xef\xbb\xbf" + data.rstrip(),
        lambda data: data + b"\x1a",
    ],
    ids=["crlf", "cr", "tabs", "indented", "latin-1 comments", "byte-order mark", "dos"],
)
def test_spellings_and_gzip_read_alike(tmp_path, change):
    problem, scenarios = read_smps(write(tmp_path))
    for old, new in {
        "shop.cor": "SHOP.MPS.GZ",
        "shop.tim": "Shop.time.gz",
        "shop.sto": "shop.stoch.gz",
    }.items():
        (tmp_path / new).write_bytes(gzip.compress(change((tmp_path / old).read_bytes())))
        (tmp_path / old).unlink()
    other, again = read_smps(tmp_path / "Shop.time.gz")
    assert_equal(dense(other, again.mean), dense(problem, scenarios.mean))


def test_choosing_among_files(tmp_path):
    write(tmp_path)
    (tmp_path / "calm.sto").write_text("STOCH\nENDATA\n")
    assert len(read_smps(str(tmp_path / "shop.cor"))[1]) == 2
    problem, scenarios = read_smps(tmp_path / "calm.sto")
    assert (len(scenarios), problem.notes) == (1, ("Read shop.cor, shop.tim, calm.sto as one instance.",))
    with pytest.raises(InputError, match=r"2 stoch files: calm\.sto, shop\.sto"):
        read_smps(tmp_path)
    (tmp_path / "shop.tim").unlink()
    with pytest.raises(InputError, match="no time file"):
        read_smps(tmp_path / "shop.cor")
    with pytest.raises(InputError, match="no file or folder"):
        read_smps(tmp_path / "shop.tim")


def test_reading_needs_neither_pandas_nor_scipy(tmp_path):
    script = "import sys, leopt; leopt.read_smps(sys.argv[1]); print({'pandas', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script, write(tmp_path)], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("plain", "variant"),
    [
        (" X1 STOCK -1\n", " X1 STOCK -1 $ bought early\n  * a remark\n"),
        ("OBJSENSE\n MAX\n", "OBJSENSE\nMAX\n"),
        (" BV X2\n", " BV X2 1\n"),
    ],
)
def test_spellings_that_other_readers_accept(tmp_path, plain, variant):
    core = CORE.replace("ROWS", "OBJSENSE\n MAX\nROWS").replace("BOUNDS\n", "BOUNDS\n BV X2\n")
    problem, scenarios = read_smps(write(tmp_path, core=core))
    assert plain in core
    (tmp_path / "shop.cor").write_text(core.replace(plain, variant), "utf-16")
    other, _ = read_smps(tmp_path)
    assert other.maximize
    assert_equal(dense(other, scenarios.mean), dense(problem, scenarios.mean))


def meaning(path):
    problem, scenarios = read_smps(path)
    return [dense(problem, xi) for xi in scenarios.values]


@pytest.mark.parametrize(
    "changes",
    [
        {"NAME shop\n": "OBJSENSE\n MIN\nNAME shop\n"},
        {"NAME shop\n": "*SENSE:Minimize\nNAME shop\n"},
        {"NAME shop\n": "*SENSE:Maximize\nNAME shop\nOBJSENSE MIN\n"},
        {" N COST": " N COST $in dollars", "B MIX 6": "B MIX 6   $5 a unit", "Y2 8": "Y2 8\t$why"},
        {"DEMAND 2": "DEMAND 2 $low", "X1 CAP ONE": "X1 CAP ONE $today", "RANGES": "$note\nRANGES"},
        {"MIX": "$MIX", "Y1": "$Y1", "BND": "$BND", "X2 COST 2": "X2 COST 2 CAP 1 $MIXED\n*"},
        {" UP BND Y2 8": " UP Y2MAX Y2 8\n LO Y2MIN Y2 0\n LO X1MIN X1 0"},
        {"B MIX 6": "MIXED MIX 6"},
        {" X1 STOCK -1": " X1 STOCK -1 MIX 0\n X1 MIX 0"},
        {" R DEMAND": " B DEMAND"},
    ],
    ids=lambda changes: " ".join(next(iter(changes.values())).split()),
)
def test_spellings_of_other_tools(tmp_path, changes):
    expected = meaning(write(tmp_path))
    for path in tmp_path.iterdir():
        text = path.read_text()
        for old, new in changes.items():
            text = text.replace(old, new)
        path.write_text(text)
    assert_equal(meaning(tmp_path), expected)


def test_a_second_stage_of_bounds_alone_as_ampl_numbers_it(tmp_path):
    core = "NAME\nROWS\n N OBJ\n G R1\nCOLUMNS\n C1 OBJ 1 R1 1\n C2 OBJ 4\nRHS\n RHS1 R1 3\nENDATA\n"
    stoch = "SCENARIOS DISCRETE\n SC SCEN1 'ROOT' 0.5 T1\n SC SCEN2 SCEN1 0.5 T2\n LO BOUND1 C2 5\n"
    write(tmp_path, stoch, core, "TIME\nPERIODS\n C1 OBJ T1\n C2 R2 T2\nENDATA\n")
    assert solve(*read_smps(tmp_path)).objective == pytest.approx(3 + 4 * 5 / 2)


def test_variants_of_a_file(tmp_path):
    def read(name):
        return [file.name for file in read_smps(tmp_path / name)[0].sources]

    write(tmp_path)
    for name in "shop.sto.calm", "shop.sto.base":
        (tmp_path / name).write_text("STOCH\nENDATA\n")
    (tmp_path / "shop.cor.base").write_text(CORE)
    assert read("") == read("shop.tim") == ["shop.cor", "shop.tim", "shop.sto"]
    assert read("shop.sto.calm") == ["shop.cor", "shop.tim", "shop.sto.calm"]
    assert read("shop.sto.base") == read("shop.cor.base") == ["shop.cor.base", "shop.tim", "shop.sto.base"]
    (tmp_path / "shop.sto").unlink()
    with pytest.raises(InputError, match="2 stoch files"):
        read("shop.cor")
    (tmp_path / "shop.sto.calm").unlink()
    assert "shop.sto.base as one instance" in read_smps(tmp_path / "shop.cor")[0].notes[0]


def test_a_list_of_the_three_files(tmp_path):
    (tmp_path / "parts").mkdir()
    expected = meaning(write(tmp_path / "parts"))
    path = tmp_path / "all.smps"
    path.write_text("* the shop\nparts/shop.sto\n\nparts/shop.cor\r\nparts/shop.tim")
    assert_equal(meaning(path), expected)
    with pytest.raises(InputError, match="is an input"):
        write_smps(*read_smps(path), path)
    for text, message in {
        "parts/shop.cor\nparts/shop.tim\n": "names no stoch file",
        "a.cor\nb.mps\n": "line 2: 'b.mps' is a second core file",
        "NAME shop\n": "line 1: 'NAME shop' is not the name",
        "a.cor\na.tim\na.sto\n": r"Cannot read .*a\.cor",
    }.items():
        path.write_text(text)
        with pytest.raises(InputError, match=message):
            read_smps(path)
