"""The default process: a seasonal autoregression with covariates, whose residual rows are the outcomes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from leopt.core import Floats, InputError, counted, listing
from leopt.core.multistage.autoregression import Recall
from leopt.core.multistage.lattice import Lattice
from leopt.core.multistage.nodes import certain
from leopt.core.multistage.process import Layer, Process
from leopt.data.features import label_text
from leopt.data.history import History
from leopt.data.periods import joined
from leopt.forecast.auto.covariates import Covariates
from leopt.forecast.processes.assembly import assembled
from leopt.forecast.processes.base import MOST_REPEATED, Coming, Entries, ProcessModel
from leopt.forecast.processes.choosing import Choice, Limits, own_choice, with_others
from leopt.forecast.processes.equation import Inputs, Slot, slot_order
from leopt.forecast.processes.errors import Errors
from leopt.forecast.processes.lines import usual_range
from leopt.forecast.processes.seasons import Calendar, Seasons
from leopt.forecast.processes.series import LAST, Series, Shape
from leopt.forecast.processes.steps import Step
from leopt.forecast.processes.summary import outlier_notes, summary

# Round figures that bound the time.
MOST_PERIODS = 20_000  # of the history that are learned from: the latest
MOST_CROSSED = 30  # entries that may read each other's past
MOST_CHAINED = 2  # entries, beyond which the few states of a chain blur them
CATCH_UP = 60  # periods before the first coming one, in which unobserved outcomes are drawn
_DRAWS = 1000


class Future(NamedTuple):
    steps: list[Step]
    start: Floats
    """The memory on entering period 0."""
    usual: tuple[Floats, Floats]
    """A box around the memory that the history had."""


class Learned(ProcessModel):
    """Each entry has two equations: one with the covariates, and one for periods that lack them."""

    def __init__(self, history: History, entries: Entries) -> None:
        super().__init__(history, entries)
        self._first = max(len(self.grid.labels) - MOST_PERIODS, 0)
        self._declared = entries
        outcomes = self._outcomes()
        if (is_unseen := np.isnan(outcomes).all(axis=0)).any():
            raise InputError(
                f"The latest periods have no value of {entries.layout.names[is_unseen.argmax()]}."
            )
        # What was never negative is kept so, whether or not the model says it.
        lower = np.where((np.nanmin(outcomes, axis=0) >= 0) & (entries.lower < 0), 0.0, entries.lower)
        self.entries = entries._replace(lower=lower)
        table = history.features.drop(columns=history.key_names)
        self._encoding = Covariates(table, history.width, np.asarray(history.seen.any(axis=1)), is_dated=True)
        self._covariates = self.grid.spread(self._encoding.encoded(table))
        self.notes += self._encoding.notes()
        labels = self.grid.labels[self._first :]
        self._seasons = Seasons(labels, outcomes)
        calendar = self._seasons.calendar(labels)
        choices, blind = zip(*self._finished(self._own_choices(calendar, outcomes)), strict=True)
        is_discrete = np.array([choice.limits.is_discrete for choice in choices])
        self.entries = self.entries._replace(is_discrete=is_discrete)
        self._shapes = [choice.series.shape for choice in choices]
        self._informed = [choice.equation for choice in choices]
        self._blind = [choice.equation for choice in blind]
        slots = [slot for equation in (*self._informed, *self._blind) for slot in equation.slots]
        self._slots = slot_order([*slots, *((entry, LAST) for entry, trace in slots if trace.lag)])
        self._errors = Errors(self._informed, self._blind, calendar)
        self.notes += outlier_notes(choices, entries.layout.names, labels)
        self.reads_covariates = any(equation.is_read.any() for equation in self._informed)
        self.summary_ = summary(choices, self.entries, self._seasons, labels, self._encoding)

    def _outcomes(self) -> Floats:
        outcomes = np.clip(self.history.outcomes_or_nan, self._declared.lower, self._declared.upper)
        return self.grid.spread(outcomes)[self._first :]

    def _own_choices(self, calendar: Calendar, outcomes: Floats) -> list[Choice]:
        def choice(entry: int, is_discrete: bool) -> Choice:
            own = outcomes[:, entry]
            series = [
                Series(shape, own, calendar) for shape in Shape.candidates(own, self._seasons, calendar)
            ]
            limits = Limits(self.entries.lower[entry], self.entries.upper[entry], is_discrete)
            return own_choice(entry, series, self._inputs(entry, [], self._covariates[self._first :]), limits)

        choices = [choice(*pair) for pair in enumerate(self.entries.is_discrete.tolist())]
        # Output between 0 and a capacity keeps its persistence better in a chain, if that has room.
        wanted = [entry for entry, one in enumerate(choices) if one.is_cramped and not one.limits.is_discrete]
        chained = sum(bool(one.equation.slots) for one in choices if one.limits.is_discrete)
        for entry in wanted if chained + len(wanted) <= MOST_CHAINED else ():
            choices[entry] = choice(entry, True)
        return choices

    def _finished(self, choices: list[Choice]) -> Iterator[tuple[Choice, Choice]]:
        """Each entry's choice with the covariates, and without."""
        series = [choice.series for choice in choices]
        for entry, choice in enumerate(choices):
            inputs = self._inputs(entry, series, self._covariates[self._first :])
            informed = with_others(choice, choices, inputs) if len(choices) <= MOST_CROSSED else choice
            blind = informed
            if informed.equation.is_read.any():
                barred = tuple(range(len(informed.equation.is_read)))
                blind = informed.refitted(replace(informed.equation.form, barred=barred), inputs)
            yield informed.resized(), blind.resized()

    def _inputs(self, entry: int, series: Sequence[Series], covariates: Floats) -> Inputs:
        knots = self._encoding.knots
        return Inputs(
            series=dict(enumerate(series)),
            covariates=np.nan_to_num(covariates[:, entry % self.history.width]),
            bent=np.tile(self._encoding.curved, len(knots)),
            knots=knots.ravel(),
        )

    def appended(self, rows: History) -> Self:
        later = super().appended(rows)
        table = later.history.features.drop(columns=rows.key_names)
        later._covariates = later.grid.spread(self._encoding.encoded(table))
        return later

    def _cycle(self) -> tuple[int, bool]:
        equations = [*self._informed, *self._blind]
        seasonal = [
            *(part for one in equations for part in (one.coefficients["seasons"], one.spread.seasons)),
            *(part for shape in self._shapes for part in (shape.profile, shape.usual)),
        ]
        is_seasonal = any(part[1:].any() for part in seasonal) or any(
            closed.any() for shape in self._shapes for closed in shape.closed
        )
        lengths = [season.length for season in self._seasons.all if is_seasonal]
        length = max((own for own in lengths if own <= MOST_REPEATED), default=1)
        drifts = length < max(lengths, default=1) or any(one.uses("trend") for one in equations)
        return length, drifts or any(self.entries.is_discrete[entry] for entry, _ in self._slots)

    def process(self, coming: Coming, notes: list[str]) -> Process:
        steps, start, usual = self._future(coming, notes)
        return assembled(steps, self._slots, start, usual, self.entries, self._declared, coming.repeats_from)

    def _future(self, coming: Coming, notes: list[str]) -> Future:
        past = self._outcomes()
        now = len(past) + len(coming.skipped)
        labels = joined(self.grid.labels[self._first :], joined(coming.skipped, coming.labels))
        outcomes = np.pad(past, ((0, len(labels) - len(past)), (0, 0)), constant_values=np.nan)
        calendar = self._seasons.calendar(labels)
        series = [Series(shape, own, calendar) for shape, own in zip(self._shapes, outcomes.T, strict=True)]
        memory = np.column_stack([outcomes[:, :0], *(series[i].memory(one) for i, one in self._slots)])
        source = [entry for entry, _ in self._slots]
        gaps = np.flatnonzero(np.isnan(outcomes[:now, source]).any(axis=1))
        first = int(gaps[gaps >= now - CATCH_UP].min(initial=now))
        steps = self._steps(series, self._all_covariates(coming, notes), first)
        start, step = self._caught_up(steps[: now - first + 1], outcomes[first:now], memory[first])
        if len(coming.skipped):
            notes.append(
                f"The {counted(len(coming.skipped), 'period')} between the history and "
                f"{label_text(coming.labels[0])} count as unobserved. If they were seen, append them."
            )
        step = step if coming.outcome is None else step.certain(coming.outcome)
        usual = usual_range(memory[: len(past) + 1], self.entries.lower[source], self.entries.upper[source])
        return Future([step, *steps[now - first + 1 :]], start, usual)

    def _all_covariates(self, coming: Coming, notes: list[str]) -> Floats:
        """Of the history and the coming periods, with NaN where they are unknown."""
        past = self._covariates[self._first :]
        later = np.full((len(coming.skipped) + len(coming.labels), *past.shape[1:]), np.nan)
        if not self.reads_covariates:
            return np.concatenate([past, later])
        keys = self.history.key_names
        own = later[len(coming.skipped) :]
        if len(coming.features.columns.difference(keys)):
            table = self.history.schema.select(coming.features).drop(columns=keys)
            notes += [note for note in self._encoding.check(table) if "has no value" not in note]
            own[: coming.given] = self._encoding.encoded(table)
        used = np.any([equation.is_read for equation in self._informed], axis=0)
        is_unknown = np.isnan(own[:, :, used]).any(axis=(1, 2))
        if is_unknown.any():
            names = dict.fromkeys(np.array(self._encoding.sources, object)[used])
            notes.append(
                f"X lacks {listing(map(repr, names))} for {counted(int(is_unknown.sum()), 'period')}, from "
                f"{label_text(coming.labels[is_unknown.argmax()])} on. Those are forecast without, and "
                "with wider errors. If the values are known or planned, give X a row for each period."
            )
        return np.concatenate([past, later])

    def _steps(self, series: Sequence[Series], covariates: Floats, first: int) -> list[Step]:
        """From the period `first` on."""
        count = len(covariates) - first
        size = len(series)
        centre, base, share = np.zeros((3, count, size))
        slopes = np.zeros((count, size, len(self._slots)))
        is_informed = np.ones((count, size), bool)
        for entry, (informed, blind) in enumerate(zip(self._informed, self._blind, strict=True)):
            inputs = self._inputs(entry, series, covariates)
            own = covariates[first:, entry % self.history.width, informed.is_read]
            is_informed[:, entry] = ~np.isnan(own).any(axis=1)
            for equation, rows in ((informed, is_informed[:, entry]), (blind, ~is_informed[:, entry])):
                if rows.any():
                    terms = equation.terms(inputs)
                    periods = first + np.flatnonzero(rows)
                    centre[rows, entry] = terms.centre[periods]
                    base[rows, entry] = terms.base[periods]
                    share[rows, entry] = terms.share[periods]
                    for slot in equation.slots:
                        column = equation.form.slots.index(slot)
                        slopes[rows, entry, self._slots.index(slot)] = terms.slopes[periods, column]
        phases = series[0].calendar.phases[first:]
        return [
            Step(
                centre=centre[t],
                slopes=slopes[t],
                base=base[t],
                share=share[t],
                errors=self._errors.rows(phases[t], is_informed[t]),
                recall=_recall(self._slots, series, first + t),
            )
            for t in range(count)
        ]

    def _caught_up(self, steps: Sequence[Step], outcomes: Floats, memory: Floats) -> tuple[Floats, Step]:
        """The expected memory after these outcomes, and the next step with errors that allow for the gaps."""
        *before, step = steps
        if not before:
            return memory, step
        rng = np.random.default_rng(0)
        paths = np.tile(memory, (_DRAWS, 1))
        for own, seen in zip(before, outcomes, strict=True):
            drawn = own.outcomes(paths, own.drawn(_DRAWS, rng), self.entries)
            paths = own.recall.after(paths, np.where(np.isnan(seen), drawn, seen))
        memory = paths.mean(axis=0)
        misses = step.outcomes(paths, step.drawn(_DRAWS, rng), self.entries) - step.forecast(memory)
        size = step.size(memory)
        errors = np.divide(misses - misses.mean(axis=0), size, out=np.zeros_like(misses), where=size > 0)
        return memory, step._replace(errors=errors + step.errors.mean(axis=0))


def _recall(slots: list[Slot], series: Sequence[Series], period: int) -> Recall:
    older = np.arange(len(slots))
    keep, gain = np.zeros((2, len(slots)))
    for place, (entry, trace) in enumerate(slots):
        if trace == LAST:
            gain[place] = 1
        elif trace.lag:
            older[place] = slots.index((entry, trace._replace(lag=trace.lag - 1)))
            keep[place] = 1
        else:
            keep[place] = 1 - trace.weight * series[entry].is_open[period]
            gain[place] = trace.weight * series[entry].unit[period]
    return Recall(older, keep, np.array([entry for entry, _ in slots], np.int64), gain)


class MeanPath(Learned):
    """The learned process's forecast of each period, taken as certain."""

    replans = True

    def __init__(self, history: History, entries: Entries) -> None:
        super().__init__(history, entries.unrestricted())
        self.summary_ = f"The mean path of this process is taken as certain.\n{self.summary_}"

    def _cycle(self) -> tuple[int, bool]:
        length, drifts = super()._cycle()
        return length, drifts or bool(self._slots)

    def process(self, coming: Coming, notes: list[str]) -> Process:
        steps, memory, _ = self._future(coming, notes)
        layers = []
        for step in steps:
            outcome = self.entries.inside(step.forecast(memory))
            layers.append(Layer.single(certain(outcome)))
            memory = step.recall.after(memory, outcome)
        return Lattice(layers, coming.repeats_from)
