import json
import sys

import pytest
from typer.testing import CliRunner

from leopt.cli.app import app

SHOP = """\
import cvxpy as cp
import leopt

items = ["fish", "[red]"]
order = cp.Variable(2, nonneg=True, name="order")
demand = cp.Parameter(2, nonneg=True, name="demand")
shelf = cp.Parameter(nonneg=True, name="shelf", value=1000)
profit = 3 * cp.sum(cp.minimum(order, demand)) - cp.sum(order)
model = cp.Problem(cp.Maximize(profit), [cp.sum(order) <= shelf])
labels = {"order": items, "demand": items}
problem = leopt.from_cvxpy(model, first_stage=[order], uncertain=[demand], labels=labels)
"""


class Shell:
    """Runs `leopt` in a folder that holds shop.py, a newsvendor who buys at 1 and sells at 3."""

    def __init__(self, folder):
        self.folder = folder
        self.write("shop.py", SHOP)

    def write(self, name, text):
        (self.folder / name).write_text(text, "utf-8")

    def read(self, name):
        return (self.folder / name).read_text("utf-8")

    def __call__(self, command, *more, status=0):
        result = CliRunner().invoke(app, [*command.split(), *map(str, more)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def json(self, command, *more, status=0):
        return json.loads(self(command, *more, "--json", status=status).stdout, parse_constant=pytest.fail)

    def error(self, command, *more, status=2):
        result = self(command, *more, status=status)
        assert result.stdout == ""
        return result.stderr


@pytest.fixture
def leopt(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return Shell(tmp_path)
