"""Draw the gallery's plots into docs/.

    python scripts/gallery.py DATA [EXAMPLE ...]

DATA holds the public files that `leopt example` lists. The allocation plot comes from a longer run than its
example makes: docs/allocation.md has that command.
"""

import argparse
import io
from pathlib import Path

from PIL import Image

from leopt.examples.catalog import EXAMPLES

DOCS = Path(__file__).parents[1] / "docs"
PLOTS = {
    "traffic": "routing.png",
    "rush-hour": "rush-hour.png",
    "svm": "svm.png",
    "hedging": "hedging.png",
    "dispatch-illinois": "dispatch.png",
    "capacity": "capacity.png",
    "wyndor": "wyndor.png",
    "inventory": "inventory.png",
    "inventory-policy": "inventory-policy.png",
    "reservoirs": "reservoirs.png",
    "wind": "frontier.png",
}


def draw(name: str, data: Path) -> None:
    example = EXAMPLES[name]
    drawing = io.BytesIO()
    example.load()(*example.locate([data] if example.files else [])).plot().savefig(drawing, dpi=120)
    # A palette makes the file a third of the size.
    Image.open(drawing).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
        DOCS / PLOTS[name], optimize=True
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Draw the gallery's plots into docs/.")
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("examples", nargs="*", help=f"some of {', '.join(PLOTS)}; by default, all")
    options = parser.parse_args()
    for name in options.examples or PLOTS:
        draw(name, options.data)
        print(DOCS / PLOTS[name])
