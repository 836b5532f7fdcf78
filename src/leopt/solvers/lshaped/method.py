"""The multi-cut L-shaped method, stabilized by a trust region."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from leopt.core import Floats, InputError, ModelError, SolverError, Status
from leopt.solvers.backend import solve_program
from leopt.solvers.instance import Instance, NoOptimumError, Result, Settings
from leopt.solvers.lshaped.cuts import Separator, Trial
from leopt.solvers.lshaped.interior import Accuracy
from leopt.solvers.lshaped.master import Box, Master
from leopt.solvers.program import extensive_form, relative_gap
from leopt.solvers.recourse import Components, Engine, Recourse

P = dict(share=0.1, sub=8, least=200, r0=0.1, rsub=1, grow=2, groups=0, log=0, shrink=2, good=0.5, bad=0, ipm=-1)


@dataclass(frozen=True)
class LShaped:
    groups: int | None = None
    recourse: Literal["auto", "kernel", "highs"] = "auto"
    name: ClassVar[str] = "lshaped"

    def run(self, instance: Instance, settings: Settings) -> Result:
        search = _Search(self, instance, settings, "kernel")
        return search.run()


class _Search:
    def __init__(self, method, instance, settings, engine):
        self.method, self.instance, self.settings, self.engine = method, instance, settings, engine
        self.recourse = Recourse(instance.problem, instance.outcomes, engine, remember=True)
        parts = self.recourse.components
        width = int(np.diff(parts.link_start).max())
        groups = min(len(instance), int(P["groups"]) or (1000 if width > 10 else width * width))
        self.separator = Separator(instance, self.recourse, groups)
        first = replace(extensive_form(instance.problem, instance.outcomes[:0], instance.weights[:0]), cost=self.separator.cost, offset=self.separator.offset)
        self.master = Master(first, self.separator.probabilities, interior_point=groups > 60 and width > 10 if P["ipm"] < 0 else P["ipm"])

    def opening(self):
        instance = self.instance
        if len(instance) > P["least"]:
            sub = _Search(self.method, instance.subsample(int(len(instance) // P["sub"])), replace(self.settings, tolerance=P.get("subtol", 1e-4)), self.engine)
            result = sub.run()
            return Box(result.x, sub.box.radius * P["rsub"])
        mean = (instance.weights @ instance.outcomes)[None]
        x = solve_program(extensive_form(instance.problem, mean, np.ones(1))).z[: len(self.separator.cost)]
        return Box(x, P["r0"] * max(1, abs(x).max()))

    def run(self):
        import time
        box = self.opening()
        master, settings = self.master, self.settings
        x, best, predicted, it = box.centre, None, None, 0
        tr = tm = 0
        while True:
            it += 1
            t0 = time.perf_counter(); p0 = self.recourse._kernel.pivots
            trial = self.separator.trial(x, settings)
            t1 = time.perf_counter()
            master.add(trial.cuts, x)
            ratio = 0
            if best is None or best.objective == math.inf:
                best = trial
                box = Box(x, box.radius)
            else:
                ratio = (best.objective - trial.objective) / (best.objective - predicted)
                step = abs(x - box.centre).max()
                if ratio > 1e-4:
                    best = trial
                    box = Box(x, box.radius * (P["grow"] if ratio > P["good"] and step > 0.9 * box.radius else 1))
                    master.prune(x)
                elif ratio < -P["bad"] and trial.objective < math.inf:
                    box = Box(box.centre, min(step, box.radius) / min(max(-ratio, P["shrink"]), 4))
            tol = settings.tolerance * abs(best.objective) if best.objective < math.inf else 1e-3
            radius = box.radius
            done = False
            while True:
                x = master.minimize(Box(box.centre, radius), Accuracy(0.1 * tol, P["share"]), math.inf)
                if x is not None:
                    predicted = master.value(x)
                    if best.objective - predicted > 0.7 * tol:
                        break
                    bound = master.bound()
                    if best.objective - bound <= tol:
                        done = True
                        break
                radius *= 4
            self.box = box
            t2 = time.perf_counter(); tr += t1 - t0; tm += t2 - t1
            if P["log"] > 1:
                print(f"{it:3} {trial.objective:.8g} pred {(best.objective-predicted)/abs(best.objective):.1e} ratio {ratio:6.2f} r {box.radius:.3g} {radius:.3g} cuts {len(master._cuts)} nnz {master._cuts.slope.nnz} piv {(self.recourse._kernel.pivots-p0)/len(self.instance):.1f} rec {1e3*(t1-t0):.1f} mas {1e3*(t2-t1):.1f}")
            if done:
                if P["log"]:
                    print(f"  S={len(self.instance)} it={it} rec={tr:.3f} mas={tm:.3f} piv={self.recourse._kernel.pivots/len(self.instance):.0f} doubted={self.recourse.doubted}")
                return Result("optimal", best.x, best.objective, bound, 0, it)
