"""What every command adds to Typer's parsing."""

from itertools import islice
from typing import Any

import typer
from typer.core import TyperCommand, TyperOption

from leopt.cli.statuses import BAD_INPUT


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, self._repeated(args))
        except Exception as error:
            # Typer does not export the class of its usage errors.
            wording = getattr(error, "format_message", None)
            if "--json" in args and wording and getattr(error, "exit_code", None) == BAD_INPUT:
                from leopt.formats.records import to_json

                typer.echo(to_json({"error": "InputError", "message": wording()}), nl=False)
            raise

    def _repeated(self, args: list[str]) -> list[str]:
        """Once the arguments are given, `--target a b` means `--target a --target b`."""
        options = [one for one in self.params if isinstance(one, TyperOption)]
        valued = {name: one for one in options if not one.is_flag for name in one.opts}
        missing = len(self.params) - len(options)
        words = iter(args)
        result = []
        last: TyperOption | None = None
        for word in words:
            if word.startswith("-"):
                last = valued.get(word.partition("=")[0])
            elif missing:
                missing = missing - 1
                last = None
            elif last and last.multiple:
                result.append(last.opts[0])
            result.append(word)
            if word in valued:
                result.extend(islice(words, 1))
        return result
