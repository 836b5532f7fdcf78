import pytest

from leopt.cli.flags import as_flag
from leopt.core.errors import Option


@pytest.mark.parametrize(
    ("option", "typed"),
    [
        (Option("samples", 1000), "--samples 1000"),
        (Option("date_format"), "--date-format"),
        (Option("date_format", "%d %m %Y"), "--date-format '%d %m %Y'"),
        (Option("n_jobs", 1), "--jobs 1"),
        (Option("hull", False), "--no-hull"),
        (Option("maximize", True), "--maximize"),
        (Option("keys", ["store", "product"]), "--keys store product"),
        (Option("known", {"oven": ...}), "--known oven=..."),
        (Option("known", {"oven": 50, "price": [1, 2]}), "--known oven=50 price=1,2"),
    ],
)
def test_a_setting_is_spelled_as_it_is_typed(option, typed):
    assert as_flag(option) == typed


FAILING = """\
import leopt
from leopt.core.errors import Hint, Option

def fail(*_, **__):
    raise leopt.InputError("Too many.", place="row 3", hint=Hint("Try ", Option("samples", 9), "."))
"""


def test_a_hint_names_an_option_of_the_command(leopt, monkeypatch):
    names = {}
    exec(FAILING, names)
    monkeypatch.setattr("leopt.cli.inputs.model.read_smps", names["fail"])
    assert leopt.json("solve farm.cor", status=2)["message"] == "row 3: Too many. Try --samples 9."


def test_a_hint_for_a_line_of_the_model_file_stays_in_python(leopt):
    leopt.write("model.py", FAILING + "fail()")
    assert leopt.json("solve model.py", status=2)["message"].endswith("row 3: Too many. Try samples=9.")
