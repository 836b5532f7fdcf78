"""A result in words and figures, which the terminal, a notebook and the report all show."""

import textwrap
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

import pandas as pd

from leopt.assess.text import aligned
from leopt.core import printable

WIDTH = 100  # characters


class Summary(NamedTuple):
    sentences: list[str]
    """The finding for any reader, of which the first is the recommendation."""
    details: list[str]
    """The rest of the verdict, which takes some statistics to read."""
    facts: dict[str, str]
    tables: dict[str, pd.DataFrame]
    """Of text, by title."""
    notes: Sequence[str]

    @property
    def verdict(self) -> str:
        return " ".join([*self.sentences, *self.details])

    def as_text(self) -> str:
        parts = [
            textwrap.fill(self.verdict, WIDTH),
            aligned(list(self.facts.items())),
            *(table.to_string(line_width=WIDTH + 20) for table in self._titled()),
            "\n".join(textwrap.fill(f"Note: {note}", WIDTH) for note in self.notes),
        ]
        return printable("\n\n".join(filter(None, parts)))

    def as_html(self) -> str:
        parts = [
            f"<p><b>{escape(self.verdict)}</b></p>",
            f"<p>{'<br>'.join(escape(f'{name}: {text}') for name, text in self.facts.items())}</p>",
            *(table.to_html(border=0) for table in self._titled()),
            *(f"<p>Note: {escape(note)}</p>" for note in self.notes),
        ]
        # These classes keep a notebook from reading dollar signs in names as mathematics.
        return printable(f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>')

    def _titled(self) -> list[pd.DataFrame]:
        return [table.rename_axis(columns=title) for title, table in self.tables.items()]
