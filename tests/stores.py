"""Small multistage models, and generated histories for them."""

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy.signal import lfilter

import leopt


def shop(periods, shape=(), labels=None, limits=(0, np.inf), **options):
    """Orders at most 115 at `cost` each, before it sees the demand."""
    order, left, lost = (cp.Variable(shape, name=name, nonneg=True) for name in ("order", "left", "lost"))
    stock = cp.Parameter(shape, name="stock", nonneg=True)
    cost = cp.Parameter(name="cost", value=1.0)
    demand = cp.Parameter(shape, name="demand", bounds=list(limits))
    rows = [left == stock + order - demand + lost, order <= 115, lost <= demand]
    model = cp.Problem(cp.Minimize(cp.sum(cost * order + 0.3 * left + 5 * lost)), rows)
    names = labels and dict.fromkeys(["order", "stock", "demand"], labels)
    period = leopt.from_cvxpy(model, [order], [demand], state={stock: left}, labels=names)
    return leopt.Multistage(period, periods=periods, **{"known": {"stock": 0}} | options)


def battery(periods, **options):
    """Buys to meet a load, once it has seen the price and the load."""
    buy = cp.Variable(name="buy", bounds=[0, 300])
    stored = cp.Parameter(name="stored", nonneg=True)
    price = cp.Parameter(name="price")
    load = cp.Parameter(name="load", nonneg=True)
    left = stored + buy - load
    model = cp.Problem(cp.Minimize(price * buy), [left >= 0, left <= 200])
    period = leopt.from_cvxpy(model, [], [price, load], state={stored: left})
    return leopt.Multistage(period, periods=periods, known={"stored": 0}, **options)


def persistent(count, slopes, size, seed=0):
    """An autoregression about 0."""
    errors = np.random.default_rng(seed).normal(0, size, count + 200)
    return lfilter([1], np.r_[1, -np.array(slopes)], errors)[200:]


def dated(values, freq="MS"):
    table = pd.DataFrame(values)
    return table.set_axis(pd.date_range("1950-01-01", periods=len(table), freq=freq))


def season(count):
    return 20 * np.sin(np.arange(count) * np.pi / 6)
