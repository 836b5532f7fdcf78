"""`plan_meals` on a whole table of recipes, with generated prices.

python benchmarks/meals.py allrecipes.csv                    # times
python benchmarks/meals.py allrecipes.csv --sample SEED      # recipes to read, for leaks and for losses
"""

import argparse
import re
import time
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from harness import isolated, print_table

from leopt import Household, InfeasibleError, Person, plan_meals
from leopt.examples.roommates import HOUSEHOLD, generated_prices
from leopt.meals.exclusions import interpret, screen
from leopt.meals.recipes import Recipes

PASSING = 300
FAILING = 100
EXCLUSIONS = (
    "vegetarian",
    "vegan",
    "pescatarian",
    "meat",
    "pork",
    "dairy",
    "eggs",
    "gluten",
    "nuts",
    "tree nuts",
    "peanuts",
    "soy",
    "sesame",
    "fish",
    "shellfish",
    "celery",
    "mustard",
    "lupin",
    "sulfites",
    "alcohol",
)
FIVE = [Person(name, np.roll([30, 0, 45, 60, 20, 120, 90], shift)) for shift, name in enumerate("ABCDE")]
HOUSEHOLDS = {
    "Defaults": Household(),
    "Two roommates": HOUSEHOLD,
    "Nothing filtered out": Household(
        [Person(name, np.inf) for name in "AB"],
        per_meal={"calories": (0, None), "protein": (0, None)},
        average={"protein": (35, None), "fat": (None, 20), "calories": (450, 550)},
        budget=45,
    ),
    "Five cooks, four weeks": replace(HOUSEHOLD, people=FIVE, days=28, budget=450),
    "No plan exists": replace(HOUSEHOLD, budget=20),
}


def run(path, name):
    recipes = pd.read_csv(path)
    recipes["price"] = generated_prices(recipes, np.random.default_rng(0))
    start = time.process_time()
    try:
        plan = plan_meals(recipes, household=HOUSEHOLDS[name], time_limit=300)
        result = f"{plan.status}, {plan.objective:.4f}, gap {plan.gap:.0e}"
    except InfeasibleError as error:
        result = f"{len(error.constraints)} requirements conflict"
    return {"row": [name, result, f"{time.process_time() - start:.1f} s"]}


def parts_of(mentions, recipe):
    return mentions.sequence[mentions.starts[recipe] : mentions.starts[recipe + 1]]


def breaks(part, exclusion):
    return any(food.may_hold(excluded) for food in part.foods for excluded in exclusion.foods)


def without_amount(part):
    """The words of the line, so that "1 cup milk" and "2 tablespoons milk" are read once."""
    return re.sub(r"^(0 |\( 0 \w+ \) |(cup|tablespoon|teaspoon|ounce|pound)s? )+", "", " ".join(part.words))


def print_samples(path, seed):
    """The recipes are shuffled once. Each exclusion takes the first that pass it, and the first that do not.

    So each sample is uniform, and the samples overlap, which leaves less to read.
    """
    book = Recipes(path)
    ingredients = book.contents.ingredients
    order = np.random.default_rng(seed).permutation(len(book))
    exclusions = {word: interpret(word, book.contents, []) for word in EXCLUSIONS}
    sampled = set()
    print(f"# The first {FAILING} that do not pass, by the first food that rules each out")
    for word, exclusion in exclusions.items():
        screening = screen(exclusion, book.contents)
        passes = ~screening.found & ~screening.unknown
        sampled.update(order[passes[order]][:PASSING])
        causes = Counter()
        for recipe in order[~passes[order]][:FAILING]:
            parts = [ingredients.parts[one] for one in parts_of(ingredients, recipe)]
            lines = [without_amount(part) for part in parts if breaks(part, exclusion)]
            causes[
                "UNKNOWN" if screening.unknown[recipe] else [*lines, f"NAME {book.names.iloc[recipe]}"][0]
            ] += 1
        print(f"\n## {word}: {passes.sum()} pass, {(~passes).sum()} do not")
        print("; ".join(f"{cause} x{count}".removesuffix(" x1") for cause, count in causes.most_common()))

    groups = defaultdict(set)
    for position in {position for recipe in sampled for position in parts_of(ingredients, recipe)}:
        part = ingredients.parts[position]
        broken = tuple(word for word, exclusion in exclusions.items() if breaks(part, exclusion))
        groups[broken].add(without_amount(part))
    count = sum(map(len, groups.values()))
    print(f"\n# The {count} distinct lines of the {len(sampled)} recipes among the first {PASSING} that pass")
    print("A line that breaks an exclusion which its heading lacks is a leak.")
    for broken, lines in sorted(groups.items()):
        print(f"\n## {', '.join(broken) or 'none'}\n{'; '.join(sorted(lines))}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", type=Path)
    parser.add_argument("--sample", type=int, metavar="SEED")
    given = parser.parse_args()
    if given.sample is not None:
        print_samples(given.recipes, given.sample)
    else:
        rows = (isolated(run, given.recipes, name)["row"] for name in HOUSEHOLDS)
        print_table(["Household", "Result", "CPU time"], rows)


if __name__ == "__main__":
    main()
