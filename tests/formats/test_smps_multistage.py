"""Files with more than two stages, against published optima and a model that is built apart from them."""

import csv
import itertools

import numpy as np
import pytest
from formats.smps_samples import write
from scipy import optimize, sparse

import leopt
from leopt import InputError, read_smps
from leopt.core.multistage.as_process import as_process


def optimum(cost, lower, upper, rows):
    """`rows` holds (coefficients by column, least, most)."""
    triples = [(value, row, column) for row, (terms, *_) in enumerate(rows) for column, value in terms]
    value, row, column = zip(*triples, strict=True)
    matrix = sparse.coo_array((value, (row, column)), (len(rows), len(cost)))
    _, least, most = zip(*rows, strict=True)
    found = optimize.milp(cost, bounds=(lower, upper), constraints=(matrix, least, most))
    assert found.success
    return found.fun


def extensive_optimum(model, process):
    """Of the periods that the reader gives, whose state is some of their variables."""
    process = as_process(process)
    process.check_horizon(model.periods)
    cost, lower, upper, rows, constant = [], [], [], [], 0.0
    reached = [(0, 1.0, [])]
    for t in range(model.periods):
        period, layer, following = model.period(t), process.layer(t), []
        problem = period.problem
        stage = problem.second if t else problem.first
        for node, chance, state in reached:
            for arc in np.flatnonzero(layer.parent == node):
                table = layer.nodes[layer.child[arc]].enumerate()
                for xi, weight in zip(problem.outcomes(table), table.weights, strict=True):
                    mass = chance * layer.probability[arc] * weight
                    own = list(range(len(cost), len(cost) + len(stage.cost)))
                    for column, price in zip(state, problem.first.cost.at(xi), strict=False):
                        cost[column] += mass * price
                    constant += mass * problem.offset.at(xi)[0]
                    cost += list(mass * stage.cost.at(xi))
                    lower += list(stage.lower.at(xi))
                    upper += list(stage.upper.at(xi))
                    new = [
                        ([], *sides)
                        for sides in zip(stage.row_lower.at(xi), stage.row_upper.at(xi), strict=True)
                    ]
                    for matrix, columns in ((stage.matrix, own), (problem.technology, state)):
                        for row, column, value in zip(
                            matrix.row, matrix.column, matrix.values.at(xi), strict=True
                        ):
                            new[row][0].append((columns[column], value))
                    rows += new
                    left = np.array(state + own)[period.transition.column].tolist()
                    following.append((layer.child[arc], mass, left))
        reached = following
    return problem.sign * (optimum(cost, lower, upper, rows) + constant)


@pytest.mark.parametrize(
    "name",
    [
        *(f"smps/{name}" for name in ("lands-3stage-dep", "fxm-3-6", "sgpf5y-3", "KandW3R")),
        *(f"multistage/{name}" for name in ("lands-3stage-indep", "app0110R", "wati-10-32")),
    ],
)
def test_published_optima(data, name):
    with ((data / name).parent / "INDEX.tsv").open() as stream:
        (row,) = (row for row in csv.DictReader(stream, delimiter="\t") if name.endswith(f"/{row['name']}"))
    model, process = read_smps(data / name)
    is_rescaled = any("rescaled" in note for note in model.notes)  # the published values keep them as written
    assert model.periods == int(row["stages"])
    assert extensive_optimum(model, process) == pytest.approx(
        float(row["optimum"]), 2e-3 if is_rescaled else 1e-7
    )


STAGES = 4


class RandomFile:
    """Each stage has the columns A and B, a costly slack S, and a row. A coefficient is a (column, row)."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.core = {("RHS", "COST"): 1.0}
        for t in range(STAGES):
            self.core |= {(f"{name}{t}", "COST"): rng.integers(-2, 6) for name in "AB"}
            self.core |= {(f"S{t}", "COST"): 20, (f"S{t}", f"R{t}"): 1, ("RHS", f"R{t}"): rng.integers(9)}
            for name, later in itertools.product("AB", range(t, STAGES)):
                if rng.random() < 0.6:
                    self.core[f"{name}{t}", f"R{later}"] = rng.integers(-2, 4)
        self.free = [("RHS", "COST")]
        for t in range(STAGES):
            self.free += [("RHS", f"R{t}"), (f"A{rng.integers(t + 1)}", f"R{t}"), (f"UP BND B{t}", "")] * (
                t > 0
            )
            self.free.append((f"B{t}", "COST"))
        self.free = [self.free[i] for i in rng.permutation(len(self.free))]
        self.text = ""
        self.groups = []  # of (probability, values, what is known in each stage)

    def draw(self, coefficients):
        values = {key: int(self.rng.integers(7)) for key in coefficients}
        self.text += "".join(f" {column} {row} {value}\n" for (column, row), value in values.items())
        return values

    def stage(self, coefficient):
        """A cost may be revealed at any time."""
        column, row = coefficient
        return STAGES - 1 if row == "COST" else int((row or column)[-1])

    def add_block(self):
        own = [self.free.pop() for _ in range(self.rng.integers(1, 3))]
        revealed = self.rng.integers(1, min(map(self.stage, own)) + 1)
        self.text += "BLOCKS DISCRETE\n"
        group = []
        for number, chance in enumerate([0.3, 0.7]):
            self.text += f" BL K{len(self.groups)} T{revealed} {chance}\n"
            group.append((chance, self.draw(own), [number * (t >= revealed) for t in range(STAGES)]))
        self.groups.append(group)

    def add_tree(self):
        own = [self.free.pop() for _ in range(6)]
        self.text += "SCENARIOS DISCRETE\n"
        group = []
        for number, chance in enumerate(self.rng.permutation([0.1, 0.2, 0.3, 0.4, 0])):
            parent = self.rng.integers(-1, number)
            _, values, known = group[parent] if parent >= 0 else (0, {}, [-1] * STAGES)
            branch = self.rng.integers(1, STAGES)
            self.text += f" SC S{number} {f'S{parent}' if parent >= 0 else 'ROOT'} {chance} T{branch}\n"
            values = values | self.draw([key for key in own if self.stage(key) >= branch])
            group.append((chance, values, known[:branch] + [number] * (STAGES - branch)))
        self.groups.append(group)

    def write(self, folder):
        columns = [f"{name}{t}" for t in range(STAGES) for name in "ABS"]
        lines = dict.fromkeys([*columns, "RHS"], "")
        for (column, row), value in self.core.items():
            lines[column] += f" {column} {row} {value}\n"
        core = "NAME\nROWS\n N COST\n" + "".join(f" G R{t}\n" for t in range(STAGES))
        core += "COLUMNS\n" + "".join(map(lines.get, columns)) + f"RHS\n{lines['RHS']}BOUNDS\n"
        core += "".join(f" UP BND {column} 4\n" for column in columns if column[0] != "S")
        time = "TIME\nPERIODS\n" + "".join(f" A{t} R{t} T{t}\n" for t in range(STAGES))
        return write(folder, self.text, core + "ENDATA\n", time + "ENDATA\n")

    def optimum(self):
        """Scenarios share a column while they cannot be told apart."""
        index, cost, upper, rows, constant = {}, {}, {}, [], 0.0
        for picks in itertools.product(*self.groups):
            chance = np.prod([pick[0] for pick in picks])
            values = self.core | {key: value for pick in picks for key, value in pick[1].items()}
            columns = {}
            for t, name in itertools.product(range(STAGES if chance else 0), "ABS"):
                key = (name, t, *(pick[2][t] for pick in picks))
                columns[f"{name}{t}"] = at = index.setdefault(key, len(index))
                cost[at] = cost.get(at, 0) + chance * values[f"{name}{t}", "COST"]
                upper[at] = values.get((f"UP BND {name}{t}", ""), np.inf if name == "S" else 4)
            for row in (f"R{t}" for t in range(STAGES if chance else 0)):
                terms = [(at, values.get((name, row), 0)) for name, at in columns.items()]
                rows.append((terms, values["RHS", row], np.inf))
            constant -= chance * values["RHS", "COST"]
        return optimum(list(cost.values()), 0, list(upper.values()), rows) + constant


@pytest.mark.parametrize("seed", range(30))
def test_random_files_keep_what_is_known_when(tmp_path, seed):
    file = RandomFile(seed)
    if seed % 3:
        file.add_tree()
    for _ in range([3, 0, 2][seed % 3]):
        file.add_block()
    assert extensive_optimum(*read_smps(file.write(tmp_path))) == pytest.approx(file.optimum())


CORE = """\
NAME
ROWS
 N COST
 L CAP
 G SPRING
 G SUMMER
COLUMNS
 BUILD COST 1 CAP 1
 BUILD SUMMER 1
 IDLE COST 1 CAP 1
 EARLY COST 2 SPRING 1
 EARLY SUMMER 1
 LATE COST 5 SUMMER 1
RHS
 RHS CAP 1
ENDATA
"""
TIME = "TIME\nPERIODS\n BUILD CAP ONE\n EARLY SPRING TWO\n LATE SUMMER THREE\nENDATA\n"
EXPLICIT = (
    "TIME\nPERIODS EXPLICIT\n ONE\n TWO\n THREE\nROWS\n CAP ONE\n SPRING TWO\n SUMMER THREE\n"
    "COLUMNS\n LATE THREE\n BUILD ONE\n IDLE ONE\n EARLY TWO\nENDATA\n"
)
INDEP = "INDEP DISCRETE\n RHS SUMMER 1 {0} 0.5\n RHS SUMMER 3 {0} 0.5\n"
TREE = "SCENARIOS\n SC A ROOT 0.5 ONE\n RHS SUMMER 1\n SC B A 0.5 {}\n RHS SUMMER 3\n"


@pytest.mark.parametrize("time", [TIME, EXPLICIT])
def test_the_state_is_the_columns_that_later_rows_use(tmp_path, time):
    model, process = read_smps(write(tmp_path, "INDEP NORMAL\n RHS SUMMER 3 THREE 4\n", CORE, time))
    assert [model.period(t).incoming.names for t in range(3)] == [(), ("BUILD",), ("BUILD", "EARLY")]
    assert model.period(0).problem.decisions.names == ("BUILD", "IDLE")
    assert [distribution.mean.tolist() for distribution in process] == [[], [], [3]]


@pytest.mark.parametrize("stoch", [INDEP, TREE])
@pytest.mark.parametrize(("period", "cost"), [("THREE", 5), ("TWO", 3), ("two", 3), ("", 5), ("STAGE9", 5)])
def test_a_period_name_says_when_a_value_is_revealed(tmp_path, stoch, period, cost):
    assert extensive_optimum(*read_smps(write(tmp_path, stoch.format(period), CORE, TIME))) == pytest.approx(
        cost
    )


def test_scenarios_give_a_tree(tmp_path):
    _, process = read_smps(write(tmp_path, TREE.format("THREE"), CORE, TIME))
    assert isinstance(process, leopt.ScenarioTree)
    assert [len(process.layer(t).nodes) for t in range(3)] == [1, 1, 2]


@pytest.mark.parametrize(
    ("stoch", "time", "message"),
    [
        (INDEP.format("THREE").replace("SUMMER", "SPRING"), TIME, "line 3.*needed in period 'TWO'"),
        (TREE.format("THREE").replace("SUMMER", "SPRING"), TIME, "line 4.*only in 'THREE'"),
        (INDEP.format("ONE"), TIME, "in the first period"),
        (INDEP.format("TWO").replace("SUMMER", "CAP"), TIME, "first-stage row"),
        (INDEP.format("TWO").replace("RHS SUMMER", "LATE SPRING"), TIME, "'THREE'-stage column"),
        ("INDEP NORMAL\n RHS SUMMER 3 TWO 4\n", TIME, "continuous"),
        ("CHANCE\n G A SUMMER 0.9\n", TIME, "only with two stages"),
        (
            "",
            TIME.replace("EARLY SPRING", "LATE SPRING").replace("LATE SUMMER", "EARLY SUMMER"),
            "line 5.*before",
        ),
    ],
)
def test_refusals(tmp_path, stoch, time, message):
    with pytest.raises(InputError, match=message):
        read_smps(write(tmp_path, stoch, CORE, time))
