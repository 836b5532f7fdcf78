"""A Zensical macro that writes the command reference from the Typer app, so that the two always agree."""

import html
import re
from collections.abc import Iterator
from typing import Any

from typer.main import get_command

from leopt.cli.app import app


def define_env(env: Any) -> None:
    env.macro(reference)


def reference() -> str:
    commands = get_command(app).commands
    return "\n".join(line for name, command in commands.items() for line in _section(name, command))


def _section(name: str, command: Any) -> Iterator[str]:
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    usage = [_value(one) if one.required else f"[{_value(one)}]" for one in arguments]
    yield f"## {name}\n\n{_text(command.help)}\n\n    {' '.join(['leopt', name, *usage, '[OPTIONS]'])}\n"
    panels = {"Arguments": arguments} if arguments else {}
    for one in command.params:
        if one not in arguments and not one.hidden:
            panels.setdefault(one.rich_help_panel or "Options", []).append(one)
    for title, parameters in panels.items():
        yield f"| {title} | Meaning |\n|---|---|"
        yield from (f"| `{_spelling(one)}` | {_text(one.help)}{_default(one)} |" for one in parameters)
        yield ""


def _value(parameter: Any) -> str:
    return parameter.metavar or parameter.name.upper()


def _spelling(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return _value(parameter)
    names = " / ".join([*parameter.opts, *parameter.secondary_opts])
    return names if parameter.is_flag else f"{names} {_value(parameter)}"


def _default(parameter: Any) -> str:
    default = parameter.default
    if parameter.required:
        return " Required."
    if parameter.secondary_opts and default is not None:
        default = (parameter.opts if default else parameter.secondary_opts)[0]
    return "" if default is None or default is False else f" Default: `{default}`."


def _text(help_text: str | None) -> str:
    """Plain text, with the names of options as code."""
    text = html.escape(" ".join((help_text or "").split()), quote=False).replace("|", "&#124;")
    return re.sub(r"(?<![\w`-])--[a-z][a-z-]*", r"`\g<0>`", text)
