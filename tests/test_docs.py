"""The manual's samples run, its references are whole, and the package stays light to import.

docs/contributing.md lists the kinds of sample. `make docs` checks the links between pages.
"""

import doctest
import inspect
import pkgutil
import re
import runpy
import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

import leopt
from leopt.cli.app import app

ROOT = Path(__file__).parents[1]
README, MANUAL = ROOT / "README.md", sorted((ROOT / "docs").glob("*.md"))
BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
LOOSELY = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
STEP = re.compile(r"^cat (>>?) (\S+) <<END\n((?s:.*?))^END$|^[^#\n].*", re.MULTILINE)


def blocks(page):
    return BLOCK.findall(page.read_text("utf-8"))


def pages(wanted):
    chosen = [page for page in [README, *MANUAL] if wanted(page)]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


def run_shell(script):
    """In this process, which saves each command its seconds of imports."""
    for step in STEP.finditer(script.replace("\\\n", "")):
        if step[1]:
            with open(step[2], "a" if step[1] == ">>" else "w", encoding="utf-8") as file:
                file.write(step[3])
            continue
        program, *arguments = shlex.split(step[0], comments=True)
        assert program == "leopt", f"Fence what cannot run here as shell, not sh: {step[0]}"
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, f"{step[0]}\n{result.output}"
        print(result.stdout)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder to import from. What is imported from it is forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


@pytest.mark.usefixtures("folder")
@pages(lambda page: any(language in ("python", "sh") for language, _, _ in blocks(page)))
def test_samples_run_in_order(page, capsys):
    namespace, printed = {"__name__": "sample"}, ""
    for language, title, text in blocks(page):
        assert language in ("python", "sh", "shell", "text", "json", "toml", "csv"), "It would go untested."
        if title == "Output":
            assert doctest.OutputChecker().check_output(text, printed, LOOSELY), printed
        elif title:
            Path(title).write_text(text, "utf-8")
        elif language == "sh":
            run_shell(text)
        elif language == "python" and ("import torch" not in text or find_spec("torch")):
            exec(compile(text, page.name, "exec"), namespace)
        printed = capsys.readouterr().out


def command_lines(page):
    text = page.read_text("utf-8").replace("\\\n", "")
    shown = "\n".join(text for language, _, text in BLOCK.findall(text) if language == "shell")
    return re.findall(r"^leopt (.+)", shown, re.MULTILINE) + re.findall(
        r"^    leopt (.+)", text, re.MULTILINE
    )


@pages(command_lines)
def test_commands_that_cannot_run_here_parse(page):
    commands = get_command(app).commands
    for line in command_lines(page):
        name, *arguments = shlex.split(line, comments=True)
        assert commands[name].make_context(name, arguments).args == [], line


def test_the_readme_links_lead_somewhere():
    targets = re.findall(r"\]\((?!https?:)([\w./-]+)", README.read_text("utf-8"))
    assert targets
    assert [target for target in targets if not (ROOT / target).exists()] == []


def test_the_navigation_has_every_page_once():
    listed = re.findall(r": ([\w-]+\.md)$", (ROOT / "mkdocs.yml").read_text("utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted(page.name for page in MANUAL)


def test_the_api_reference_has_every_public_name_with_a_docstring():
    listed = re.findall(r"^::: (\S+)", (ROOT / "docs" / "api.md").read_text("utf-8"), re.MULTILINE)
    known = [pkgutil.resolve_name(name) for name in listed if "torch" not in name]
    for module in map(pkgutil.resolve_name, ["leopt", "leopt.report", "leopt.routing"]):
        assert [name for name in module.__all__ if getattr(module, name) not in known] == []
    # A dataclass without a docstring is given its signature as one.
    assert [one for one in known if (inspect.getdoc(one) or "(").lstrip(one.__name__).startswith("(")] == []


def test_the_command_reference_has_every_option():
    sections = runpy.run_path(str(ROOT / "scripts" / "command_reference.py"))["reference"]().split("## ")[1:]
    for section, (name, command) in zip(sections, get_command(app).commands.items(), strict=True):
        assert section.startswith(name)
        options = {option for one in command.params for option in one.opts if option.startswith("--")}
        assert set(re.findall(r"^\| `(--[\w-]+)", section, re.MULTILINE)) == options


def test_every_public_name_loads():
    assert all(getattr(leopt, name).__name__ == name for name in leopt.__all__)


def test_import_loads_no_heavy_library():
    code = "import sys, leopt; leopt.solve, leopt.read_smps; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"cvxpy", "numba", "sklearn", "matplotlib", "pandas", "scipy"} & set(loaded)
