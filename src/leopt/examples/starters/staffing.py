"""How many people to put on each shift, before the day's calls are known."""

import cvxpy as cp
import numpy as np
import pandas as pd

import leopt

SHIFTS = {8: 200.0, 4: 115.0}  # a shift's length in hours, and what one person on it costs
CALLS_PER_HOUR = 12  # that one person answers, at an occupancy that keeps the queue short
MISSED_CALL = 8.0  # the cost of a call beyond that
HEADCOUNT = np.inf  # the people who can work on one day


def problem(items):  # items has a row for each hour of the day, in order
    hours = items.index
    spans = [(start, length) for length in SHIFTS for start in range(len(hours) - length + 1)]
    shifts = pd.MultiIndex.from_tuples([(hours[s], length) for s, length in spans], names=["start", "length"])
    covers = np.array([[s <= hour < s + length for s, length in spans] for hour in range(len(hours))], float)
    wages = np.array([SHIFTS[length] for _, length in spans])

    staff = cp.Variable(len(shifts), name="staff", integer=True, nonneg=True)  # decided now
    calls = cp.Parameter(len(hours), name="calls", nonneg=True)  # learned from history
    headcount = cp.Parameter(name="headcount", value=HEADCOUNT)  # known on the day
    missed = cp.Variable(len(hours), name="missed", nonneg=True)  # follows from the calls

    constraints = [
        missed >= calls - CALLS_PER_HOUR * (covers @ staff),
        (cp.sum(staff) <= headcount).set_label("headcount"),
    ]
    model = cp.Problem(cp.Minimize(wages @ staff + MISSED_CALL * cp.sum(missed)), constraints)
    labels = {"staff": shifts, "calls": hours, "missed": hours}
    return leopt.from_cvxpy(model, first_stage=[staff], uncertain=[calls], labels=labels)
