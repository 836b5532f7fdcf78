"""The generated tables of each starter, by file name."""

import numpy as np
import pandas as pd

Tables = dict[str, pd.DataFrame]


def _grid(**axes: object) -> pd.DataFrame:
    return pd.MultiIndex.from_product(list(axes.values()), names=list(axes)).to_frame(index=False)


def replenishment() -> Tables:
    """Two years of weekly demand for four products in two stores, their packs and their stock."""
    rng = np.random.default_rng(0)
    usual = {"beans": 30, "coffee": 55, "rice": 18, "tea": 9}
    sales = _grid(week=pd.date_range("2024-01-01", periods=104, freq="7D"), store=[1, 2], product=list(usual))
    season = 1 + 0.25 * np.cos(2 * np.pi * sales["week"].dt.day_of_year / 365)
    mean = sales["product"].map(usual) * season / np.sqrt(sales["store"])
    sales["demand"] = rng.poisson(rng.gamma(25, mean / 25))
    stock = _grid(store=[1, 2], product=list(usual))
    for name in "stock", "arriving_0", "arriving_1":
        stock[name] = rng.poisson(0.7 * mean.tail(len(stock)))
    items = stock[["store", "product"]].assign(pack=[12, 6, 4, 1] * 2)
    return {"sales.csv": sales, "items.csv": items, "stock.csv": stock}


def staffing() -> Tables:
    """Sixteen weeks of calls in each hour from 8 to 19, with busy Mondays and quiet weekends."""
    rng = np.random.default_rng(0)
    days = pd.date_range("2025-09-01", periods=112)
    calls = _grid(date=days, hour=range(8, 20))
    of_day = np.array([1.3, 1.05, 1, 1, 0.95, 0.6, 0.5])[days.day_of_week] * rng.lognormal(0, 0.08, len(days))
    of_hour = [60, 120, 160, 170, 140, 130, 140, 130, 110, 80, 60, 40]
    return {"calls.csv": calls.assign(calls=rng.poisson(np.outer(of_day, of_hour).ravel()))}


def battery() -> Tables:
    """Ninety days of hourly prices, with peaks in the morning and evening and a dip when the sun shines."""
    rng = np.random.default_rng(0)
    days = pd.date_range("2025-04-01", periods=91)
    prices = _grid(date=days, hour=range(24))

    def peak(hour: int, width: float) -> pd.Series:
        return np.exp(-(((prices["hour"] - hour) / width) ** 2))

    prices["sun"] = (rng.uniform(0.1, 1, len(days)).repeat(24) * peak(13, 3.5)).round(2)
    noise = rng.normal(0, 8, len(days)).repeat(24) + rng.normal(0, 6, len(prices))
    prices["price"] = (70 + 35 * peak(8, 2) + 65 * peak(19, 2) - 70 * prices["sun"] + noise).round(2)
    return {"prices.csv": prices[:-24], "tomorrow.csv": prices[-24:].drop(columns="price")}


def pricing() -> Tables:
    """Two years of weekly demand for two juices, at prices that were varied at random."""
    rng = np.random.default_rng(0)
    weeks = _grid(week=pd.date_range("2024-01-01", periods=105, freq="7D"), product=["apple", "orange"])
    weeks["cost"] = weeks["product"].map({"apple": 1.2, "orange": 1.6})
    weeks["advert"] = rng.binomial(1, 0.25, len(weeks))
    weeks["price"] = rng.choice([1.99, 2.49, 2.99, 3.49], len(weeks))
    mean = 1500 * weeks["price"] ** -2.2 * (1 + 0.4 * weeks["advert"])
    weeks["demand"] = rng.poisson(mean * rng.lognormal(0, 0.12, len(weeks)))
    return {"demand.csv": weeks[:-2], "next_week.csv": weeks[-2:].drop(columns=["price", "demand"])}
