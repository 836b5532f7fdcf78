"""A household's meals, chosen from a table of recipes by an integer program on predicted ratings."""

from leopt.meals.household import Household, Person, read_household
from leopt.meals.plan_meals import MealPlan, plan_meals

__all__ = ["Household", "MealPlan", "Person", "plan_meals", "read_household"]
