"""Each name of the API reference gives its parameters, result and errors, and each example runs."""

import dataclasses
import doctest
import inspect
import pkgutil
import re
from importlib.util import find_spec
from pathlib import Path

import pytest

import leopt

REFERENCE = Path(__file__).parents[1] / "docs" / "api.md"
NAMES = re.findall(r"^::: (\S+)", REFERENCE.read_text("utf-8"), re.MULTILINE)


@pytest.fixture(params=NAMES)
def public(request):
    if "torch" in request.param and not find_spec("torch"):
        pytest.skip("torch is not installed")
    return pkgutil.resolve_name(request.param)


def section(docstring, title):
    found = re.search(rf"^{title}:\n((?:    .*\n?|\n)+)", docstring, re.MULTILINE)
    return found[1] if found else ""


def unexplained(names, text):
    """A parameter has an entry of its own, or is named as code in that of another."""
    return [name for name in names if not re.search(rf"^    \**{name}:|`{name}`", text, re.MULTILINE)]


def parameters(function):
    return [name for name in inspect.signature(function).parameters if not name.startswith("_")]


def test_the_docstring_is_whole(public):
    docstring = inspect.getdoc(public)
    if inspect.isfunction(public):
        assert unexplained(parameters(public), section(docstring, "Args")) == []
        assert section(docstring, "Raises")
        assert ">>>" in section(docstring, "Examples")
        if inspect.signature(public).return_annotation not in (None, "None"):
            assert section(docstring, "Returns")
    elif section(docstring, "Args"):
        assert unexplained(parameters(public), section(docstring, "Args")) == []
    elif dataclasses.is_dataclass(public):
        assert section(docstring, "Attributes")
    elif inspect.isfunction(vars(public).get("__init__")) and parameters(public):
        assert section(docstring, "Attributes"), (
            "Give Args, or the Attributes of a result that no user builds."
        )


def test_the_examples_run(public, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    for example in doctest.DocTestFinder().find(public, globs={"leopt": leopt}):
        assert runner.run(example).failed == 0
