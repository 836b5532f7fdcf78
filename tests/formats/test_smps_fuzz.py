"""Seeded mutations of small instances. For a long run, set LEOPT_FUZZ to a multiple of the usual trials."""

import gzip
import itertools
import math
import os
import random
import re

import highspy
import numpy as np
import pytest
from formats.smps_naive import KEYWORDS, OPTIONS, PLAIN, SIDES, Naive
from formats.smps_samples import BLOCKS, CORE, TIME, dense

from leopt import InputError, read_smps
from leopt.core import Normal, Scenarios
from leopt.formats.smps import distinct_lines, sections

SCALE = int(os.environ.get("LEOPT_FUZZ", "1"))
MIXED = (
    CORE.replace("ROWS\n", "OBJSENSE\n MAX\nROWS\n")
    .replace(" E MIX\n", " E MIX\n N SPARE\n")
    .replace(
        " X2 COST 2 CAP 1\n", " M 'MARKER' 'INTORG'\n X2 COST 2 CAP 1\n X2 SPARE 9\n M 'MARKER' 'INTEND'\n"
    )
    .replace(" B MIX 6", " B MIX 6 COST 1.5")
    .replace(" R DEMAND 3", " R DEMAND 3 MIX -2")
    .replace("ENDATA", " LO BND Y2 -1\n MI BND X1\n UI BND Y1 12\nENDATA")
)
EXPLICIT = (
    "TIME shop\nPERIODS EXPLICIT\n ONE\n TWO\nROWS\n CAP ONE\n STOCK TWO\n DEMAND TWO\n MIX TWO\n"
    "COLUMNS\n X1 ONE\n X2 ONE\n Y1 TWO\n Y2 TWO\nENDATA\n"
)
STOCHS = [
    BLOCKS + "INDEP NORMAL ADD\n X1 COST 2 TWO 9\nINDEP DISCRETE\n UP BND Y2 3 .5\n UP BND Y2 4 TWO .5\n",
    "SCENARIOS DISCRETE\n SC A ROOT .5 ONE\n R DEMAND 2\n FX BND Y2 6\n SC B A .25 TWO\n X1 STOCK -2 MIX 1\n"
    " SC C B .25 TWO\n R DEMAND 1\n FX BND Y2 7\n SC D C 0 TWO\nCHANCE\n G C DEMAND 0.9\n",
    "BLOCKS DISCRETE MULTIPLY\n BL A TWO .5\n B DEMAND 1.5\n BL B TWO 1\n Y1 MIX 3\n BL A TWO .5\n"
    " Y2 COST 2\nINDEP UNIFORM\n RHS STOCK 1 TWO 2.5\n",
]
WORDS = (  # noqa: SIM905
    "nan inf -1e30 0 -1 .5 7 1e400 1d1 BL SC UP FX MI RHS ROOT 'MARKER' COST CAP MIX X1 Y2 B R TWO "
    "ENDATA ROWS NAME TIME ADD N * $ \x00 é"
).split()


def instance(rng):
    core, time = rng.choice([CORE, MIXED]), rng.choice([TIME, TIME, EXPLICIT])
    return {"cor": core, "tim": time, "sto": f"STOCH shop\n{rng.choice(STOCHS)}ENDATA\n"}


def read(folder, files):
    for kind, data in files.items():
        (folder / f"shop.{kind}").unlink(missing_ok=True)  # overwriting would wait for the disk
        (folder / f"shop.{kind}").write_bytes(data)
    return read_smps(folder)


def mutate(data, rng):
    """A change to a byte, a field, a line or a section."""
    separator = rng.choice([b"", b"", b" ", b" ", b"\n", b"\n", b"section"])
    pattern = {b"": rb"(?s).", b" ": rb"\S+|\s+", b"\n": rb".*\n|.+", b"section": rb".*\n(?: .*\n)*|.+"}
    pieces = re.findall(pattern[separator], data) or [b""]
    at, other = rng.randrange(len(pieces)), rng.randrange(len(pieces))
    new = (
        rng.choice(WORDS).encode() + b"\n" * (len(separator) > 1)
        if separator
        else bytes([rng.choice([rng.randrange(256), *b" \n\r\t.-e19"])])
    )
    match rng.randrange(6):
        case 0:
            del pieces[at]
        case 1:
            pieces.insert(other, pieces[at])
        case 2:
            pieces[at], pieces[other] = pieces[other], pieces[at]
        case 3:
            pieces[at] = new
        case 4:
            pieces.insert(at, b" " * (separator == b" ") + new)
        case 5:
            pieces[at] = rng.choice([pieces[at].lstrip(), pieces[at].rstrip(), pieces[at].lower()])
    return b"".join(pieces)


def points(part):
    """As `Naive.groups`."""
    if isinstance(part, Scenarios):
        return list(zip(part.weights, part.values, strict=True))
    return [
        (0.5, part.mean),
        (0.5, part.mean + part.deviation if isinstance(part, Normal) else part.support[1]),
    ]


def law(models):
    """The weight of each different model."""
    found = {}
    for weight, model in models:
        key = tuple(
            float(f"{value:.9g}") for name in sorted(model) for value in np.ravel(model[name]).tolist()
        )
        found[key] = found.get(key, 0) + weight
    return {key: weight for key, weight in found.items() if weight}


def assert_agree(problem, distribution, naive):
    first, second = problem.first, problem.second
    assert [*first.variables.names, *second.variables.names] == naive.order
    assert [*first.constraints.names, *second.constraints.names] == naive.rows
    assert (first.matrix.shape, problem.maximize) == (naive.first_shape, naive.maximize)
    assert {one.name: one.probability for one in problem.chance} == naive.chance
    ours = law(
        (math.prod(weight for weight, _ in picks), dense(problem, np.concatenate([xi for _, xi in picks])))
        for picks in itertools.product(*map(points, getattr(distribution, "parts", [distribution])))
    )
    theirs = law(
        (
            math.prod(weight for weight, _ in picks),
            naive.dense({k: v for _, own in picks for k, v in own.items()}),
        )
        for picks in itertools.product(*naive.groups())
    )
    assert ours == pytest.approx(theirs)


@pytest.fixture
def small_pieces(monkeypatch):
    """So that short files cross the seams of long ones."""

    def choose(rng):
        monkeypatch.setattr(distinct_lines, "_CHUNK", rng.choice([40, 1 << 18, 1 << 18]))
        monkeypatch.setattr(distinct_lines, "_HASH_BITS", rng.choice([1, 8]))
        monkeypatch.setattr(sections, "_BATCH", rng.choice([1, 3, 100, 100]))

    return choose


def test_a_mutant_is_read_as_written_or_refused_with_its_line(tmp_path, small_pieces):
    accepted, trials = 0, 1500 * SCALE
    for seed in range(trials):
        rng = random.Random(seed)
        small_pieces(rng)
        files = {kind: text.encode() for kind, text in instance(rng).items()}
        for kind in rng.choices(list(files), [3, 1, 3], k=rng.choice([1, 1, 2])):
            files[kind] = mutate(files[kind], rng)
        try:
            problem, distribution = read(tmp_path, files)
        except InputError as error:
            kind, line = re.search(r"shop\.(cor|tim|sto), line ([1-9]\d*): ", str(error)).groups()
            assert int(line) <= max(len(files[kind].splitlines()), 1), seed
            continue
        try:
            assert_agree(problem, distribution, Naive(**files))
        except Exception as error:
            error.add_note(f"Seed {seed}: {files}")
            raise
        accepted += 1
    assert trials / 10 < accepted < trials / 2


def respell(text, rng):
    """The same file, as another program would write it."""
    keywords = {"ENDATA", "BL", "SC", "ROOT", "'MARKER'", "'INTORG'", *"NELG", *OPTIONS, *SIDES, *PLAIN}
    keywords = keywords.union(*KEYWORDS.values())

    def word(text):
        if re.fullmatch(r"-?[\d.]+", text):
            return rng.choice([text, f"{text}D0", f"{text}e+00", f"{float(text):+.6E}".replace("E", "d")])
        return text.lower() if text in keywords and rng.random() < 0.5 else text

    def gap():
        return rng.choice([" ", "\t", "   ", " \t", " " * 90])

    rows = []
    for line in text.splitlines():
        rows += rng.choice([[], [], [""], [gap()], ["* ENDATA"], ["*Süd 1"], [" * a b"], [" $ note"]])
        indent = gap() if line[0] == " " or rng.random() < 0.2 else ""
        rows.append(
            indent + gap().join(map(word, line.split())) + rng.choice(["", "", " $to do", " $ RHS 5"])
        )
    end = rng.choice(["\n", "\r\n", "\r"])
    whole = end.join(rows) + rng.choice(["", end, end + "\x1a"])
    return whole.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "latin-1"]))


def test_other_spellings_give_the_identical_problem(tmp_path, small_pieces):
    def meaning(problem, distribution):
        sample = distribution.sample(20, rng=0).values
        model = {name: np.ravel(own).tolist() for name, own in dense(problem, sample[0]).items()}
        return model, sample.tolist(), problem.uncertain.names, problem.notes, repr(problem.chance)

    for seed in range(150 * SCALE):
        rng = random.Random(seed)
        texts = instance(rng)
        clean = meaning(*read(tmp_path, {kind: text.encode() for kind, text in texts.items()}))
        small_pieces(rng)
        assert (
            meaning(*read(tmp_path, {kind: respell(text, rng) for kind, text in texts.items()})) == clean
        ), seed


@pytest.mark.parametrize("core", [CORE, MIXED])
def test_the_naive_reader_agrees_with_highs(tmp_path, core):
    (tmp_path / "shop.mps").write_text(core)
    highs = highspy.Highs()
    highs.silent()
    highs.readModel(str(tmp_path / "shop.mps"))
    lp, model = highs.getLp(), Naive(core.encode(), TIME.encode(), b"ENDATA").dense({})
    vectors = lp.col_cost_, lp.col_lower_, lp.col_upper_, lp.row_lower_, lp.row_upper_
    assert [list(one) for one in vectors] == [
        model[name] for name in ("cost", "lower", "upper", "row_lower", "row_upper")
    ]
    assert (lp.offset_, lp.a_matrix_.value_) == (model["offset"], [v for v in model["matrix"].T.ravel() if v])


@pytest.mark.parametrize("kind", ["cor", "tim", "sto"])
def test_damage_to_a_compressed_file_is_refused_or_harmless(tmp_path, kind):
    rng = random.Random(0)
    files = {name: text.encode() for name, text in instance(rng).items()}
    naive, packed = Naive(**files), gzip.compress(files.pop(kind), mtime=0)
    for length in range(len(packed)):
        with pytest.raises(InputError, match=rf"shop\.{kind}\.gz"):
            read(tmp_path, files | {f"{kind}.gz": packed[:length]})
    for _ in range(60 * SCALE):
        damaged = bytearray(packed)
        damaged[rng.randrange(len(packed))] ^= 1 << rng.randrange(8)
        try:
            assert_agree(*read(tmp_path, files | {f"{kind}.gz": damaged}), naive)
        except InputError as error:
            assert f"shop.{kind}.gz" in str(error)  # noqa: PT017
