"""A slow, strict SMPS reader that shares no code with leopt. It fails on any field that it cannot place."""

# ruff: noqa: PT018

import math
import re
from collections import defaultdict

import numpy as np

KEYWORDS = {
    "cor": {"OBJSENSE", "OBJNAME", "ROWS", "COLUMNS", "RHS", "RANGES", "BOUNDS"},
    "tim": {"PERIODS", "ROWS", "COLUMNS"},
    "sto": {"INDEP", "BLOCKS", "SCENARIOS", "CHANCE"},
}
OPTIONS = {"DISCRETE", "NORMAL", "UNIFORM", "ADD", "REPLACE", "MULTIPLY", "EXPLICIT", "LP", "MAX", "MIN"}
SIDES = {"LO": ["LO"], "LI": ["LO"], "UP": ["UP"], "UI": ["UP"], "FX": ["LO", "UP"]}
PLAIN = {
    "FR": {"LO": -math.inf, "UP": math.inf},
    "MI": {"LO": -math.inf},
    "PL": {"UP": math.inf},
    "BV": {"LO": 0, "UP": 1},
}


def number(text):
    assert re.fullmatch(r"[+-]?((\d+\.?\d*|\.\d+)([ed][+-]?\d+)?|inf(inity)?)", text.lower())
    value = float(text.lower().replace("d", "e"))
    return value if abs(value) < 1e20 else value * math.inf


def sections(data, kind):
    """The (keyword, options, records) of a file."""
    text = data.decode("utf-8-sig", "backslashreplace").rstrip().rstrip("\x1a")
    lines = re.split("[\r\n]", text)
    codes = {*"NELG", *SIDES, *PLAIN, "BL", "SC"}

    def is_name(word):
        return word != "$" and any(
            (first.upper() in codes and second == word) or (first == word and re.match(r"[-+]?\.?\d", third))
            for first, second, third, *_ in (
                [*line.split(), "", "", ""] for line in lines if line[:1].isspace()
            )
        )

    found = []
    for line in lines:
        fields = line.split()
        comments = (at for at, field in enumerate(fields) if field[0] == "$" and not is_name(field))
        fields = fields[: next(comments, None)]
        if not fields or line[0] == "*" or fields[0] == "*":
            continue
        first, *rest = (field.upper() for field in fields)
        if all(name.startswith("OBJ") for name, _, _ in found) and first in ("NAME", "TIME", "STOCH"):
            continue
        is_sense = first in ("MAX", "MIN") and not rest
        if (first in KEYWORDS[kind] | {"ENDATA"} and set(rest) <= OPTIONS) or not (
            line[0].isspace() or is_sense
        ):
            found.append((first, fields[1:], []))
        else:
            found[-1][2].append(fields)
    *body, (last, words, records) = found
    assert (last, records) == ("ENDATA", []) and len(words) < 2
    assert {name for name, _, _ in body} <= KEYWORDS[kind]
    return body


def pairs(fields):
    assert len(fields) in (2, 4)
    return [(fields[at], number(fields[at + 1])) for at in range(0, len(fields), 2)]


class Naive:
    """`core` maps (owner, name) to a number, where the owner is a column's name, or a kind in a tuple."""

    def __init__(self, cor, tim, sto):
        self.core, self.types, self.columns, self.integer = {}, {}, {}, set()
        self.sets = defaultdict(set)
        self._read_core(sections(cor, "cor"))
        self._read_time(sections(tim, "tim"))
        self.tables, self.continuous, self.chance = defaultdict(list), {}, {}
        for name, options, records in sections(sto, "sto"):
            self._read_stoch(name, [word.upper() for word in options], records)

    def _put(self, table, key, value):
        assert table.setdefault(key, value) == value

    def _read_core(self, body):
        records = defaultdict(list, {name: own for name, _, own in body})
        words = {
            name: options + [f for fields in own * name.startswith("OBJ") for f in fields]
            for name, options, own in body
        }
        assert len(records) == len(body) and all(len(own) < 2 for own in words.values())
        self.maximize = {"MAX": True, "MIN": False}[words.get("OBJSENSE", ["MIN"])[0].upper()]
        for kind, row in records["ROWS"]:
            assert row not in self.types and kind.upper() in "NELG"
            self.types[row] = kind.upper()
        self.objective = next(row for row, kind in self.types.items() if kind == "N")
        marked = False
        for column, *rest in records["COLUMNS"]:
            if rest[0].strip("'").upper() == "MARKER":
                assert [word.strip("'").upper() for word in rest[1:]] == ["INTEND" if marked else "INTORG"]
                marked = not marked
                continue
            self._put(self.columns, column, marked)
            for row, value in pairs(rest):
                if self.types[row] != "N" or row == self.objective:
                    self._put(self.core, (column, row), value)
        for section, kind in (("RHS", "RHS"), ("RANGES", "RANGE")):
            for fields in records[section]:
                if len(fields) % 2:
                    self.sets[kind].add(fields.pop(0))
                for row, value in pairs(fields):
                    if self.types[row] != "N" or row == self.objective:
                        self._put(self.core, ((kind,), row), value)
        given = {}
        for kind, *rest in records["BOUNDS"]:
            kind = kind.upper()
            value = number(rest.pop()) if rest[-1] not in self.columns or kind in SIDES else None
            column = rest.pop()
            assert column in self.columns and len(rest) < 2
            for side in SIDES.get(kind, []):
                self._put(given, (side, column), value)
            limits = PLAIN.get(kind) or dict.fromkeys(SIDES[kind], value)
            self.core |= {((side,), column): limit for side, limit in limits.items()}
            self.integer |= {column} if kind in ("BV", "LI", "UI") else set()
        for column, is_marked in self.columns.items():
            lower, upper = (("LO",), column), (("UP",), column)
            if lower not in self.core and self.core.get(upper, 0) < 0:
                self.core[lower] = -math.inf
            if is_marked and lower not in self.core:
                self.core.setdefault(upper, 1)
            self.integer |= {column} if is_marked else set()

    def _read_time(self, body):
        records = defaultdict(list)
        for name, _, own in body:
            records[name] += own
        one, two = records["PERIODS"]
        rows = [row for row, kind in self.types.items() if kind != "N"]
        if len(records) == 1:
            assert len(one) in (3, 4) and len(two) in (3, 4)
            late_rows = list(self.types)[list(self.types).index(two[1]) :]
            late_columns = list(self.columns)[list(self.columns).index(two[0]) :]
        else:
            assert all(period in (one, two) for _, *period in records["ROWS"] + records["COLUMNS"])
            late_rows, late_columns = (
                [name for name, *period in records[kind] if period == two] for kind in ("ROWS", "COLUMNS")
            )
        self.rows = sorted(rows, key=late_rows.__contains__)
        self.order = sorted(self.columns, key=late_columns.__contains__)
        self.first_shape = len(set(rows) - set(late_rows)), len(self.order) - len(late_columns)

    def _key(self, fields):
        """Takes the names off the front of the fields."""
        owner, name = fields.pop(0), fields.pop(0)
        if owner.upper() in ("LO", "UP", "FX") and not (owner in self.columns and name in self.types):
            assert fields[0] in self.columns
            return (owner.upper(),), fields.pop(0)
        assert name in self.types
        if owner in self.columns:
            return owner, name
        if owner in self.sets["RANGE"] - self.sets["RHS"] or owner.upper() in ("RANGE", "RANGES"):
            return ("RANGE",), name
        assert owner in self.sets["RHS"] or owner.upper().startswith("RHS")
        return ("RHS",), name

    def value(self, key):
        owner, name = key
        unlimited = owner == ("UP",) or (owner == ("RANGE",) and self.types[name] != "E")
        return self.core.get((("LO",), name) if owner == ("FX",) else key, math.inf if unlimited else 0)

    def _read_stoch(self, section, options, records):
        def actual(key, value):
            if "ADD" in options:
                return self.value(key) + value
            return self.value(key) * value if "MULTIPLY" in options else value

        for fields in records:
            if section == "CHANCE":
                _, _, row, probability = fields
                self.chance[row] = min(number(probability), 1)
            elif section == "INDEP":
                key = self._key(fields)
                first, *period, second = fields
                assert len(period) < 2 or (len(period) == 2 and not re.match(r"[-+.\d]", period[0]))
                value, second = actual(key, number(first)), number(second)
                if "NORMAL" in options:
                    self.continuous[key] = value, abs(actual(key, 1) - actual(key, 0)) * math.sqrt(second)
                elif "UNIFORM" in options:
                    self.continuous[key] = (
                        (value + actual(key, second)) / 2,
                        abs(value - actual(key, second)) / 2,
                    )
                else:
                    self.tables[key].append((None, second, {}, {key: value}))
            elif fields[0].upper() == "BL" and section == "BLOCKS":
                assert len(fields) in (4, 5)
                table, own = self.tables[fields[1]], {}
                table.append((None, number(fields[-1]), table[0][3] if table else {}, own))
            elif fields[0].upper() == "SC" and section == "SCENARIOS":
                assert len(fields) <= 6
                table, own, parent = self.tables[None], {}, fields[2].strip("'")
                earlier = {parent: {}} if parent.upper() == "ROOT" else {}
                earlier |= {name: above | given for name, _, above, given in table}
                table.append((fields[1].strip("'"), number(fields[3]), earlier[parent], own))
            else:
                for piece in [fields[:3], fields[:1] + fields[3:]] if len(fields) == 5 else [fields]:
                    key = self._key(piece)
                    (text,) = piece
                    self._put(own, key, actual(key, number(text)))

    def groups(self):
        """For each independent part, its equally many probabilities and changes to the core.

        A continuous part stands for its mean, and for one deviation or half width above that.
        """
        for table in self.tables.values():
            total = sum(probability for _, probability, _, _ in table)
            yield [(probability / total, above | own) for _, probability, above, own in table]
        for key, (mean, spread) in self.continuous.items():
            yield [(0.5, {key: mean}), (0.5, {key: mean + spread})]

    def dense(self, changes):
        numbers = defaultdict(float, self.core)
        for (owner, name), value in changes.items():
            numbers |= {(one, name): value for one in ([("LO",), ("UP",)] if owner == ("FX",) else [owner])}
        limits = []
        for row in self.rows:
            kind, side, width = self.types[row], numbers[("RHS",), row], numbers.get((("RANGE",), row))
            if width is None:
                limits.append((-math.inf if kind == "L" else side, math.inf if kind == "G" else side))
            else:
                limits.append(sorted([side, side + {"L": -abs(width), "G": abs(width), "E": width}[kind]]))
        return {
            "cost": [numbers[column, self.objective] for column in self.order],
            "lower": [numbers[("LO",), column] for column in self.order],
            "upper": [numbers.get((("UP",), column), math.inf) for column in self.order],
            "row_lower": [lower for lower, _ in limits],
            "row_upper": [upper for _, upper in limits],
            "offset": -numbers[("RHS",), self.objective],
            "integer": [column in self.integer for column in self.order],
            "matrix": np.reshape(
                [[numbers[column, row] for column in self.order] for row in self.rows], (-1, len(self.order))
            ),
        }
