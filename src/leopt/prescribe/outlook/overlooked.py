"""What a forecaster's past errors say about its next ones.

Refits show how much a forecast varies, and not how wrong its form is. So the errors, in units of the spread
that was forecast, are regressed on what was known before each: the time, the earlier errors, the forecast
and the features. Their sizes are regressed likewise. A forecaster that misses nothing is left as it is.
"""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

from leopt.core import Booleans, Floats
from leopt.forecast.regression.least_squares import least_squares_with_doubt
from leopt.prescribe.outlook.effects import Draws, Effects
from leopt.prescribe.outlook.record import Record, Timing
from leopt.prescribe.outlook.truths import LEVELS, Corrections, Moments

# Round figures, chosen by judgement.
FEW_ERRORS = 20  # show nothing
MEMORIES = (0.0, 0.7, 0.9, 0.97)  # the share of a running mean of errors that outlasts a period
LARGEST_ERROR = 6.0  # in mean absolute errors, at which one is cut, so that no single row makes an effect
LARGEST_LOGARITHM = 2.3  # of a factor on a spread
PLAIN_TREND = 2.5  # standard errors; least squares leaves a fainter one to the regression of the errors
LINE_LEVERAGE = 0.25  # with more coefficients for each row, least squares is no rival
RIVAL_SHARE = 0.7  # the most of the truths that take their spread from the errors alone
OVERFIT = 10.0  # the log likelihood by which a spread that was fitted to the errors flatters itself
# The prior odds that a kind of column has an effect. Tuned on generated histories, for level and width.
ODDS = 0.05
RIVAL_ODDS = 0.4  # higher, since the forecaster has found that the spread changes


class Coming(NamedTuple):
    """The periods that are forecast."""

    timing: Timing
    forecast: Moments
    """Of shape `(n, k)`."""
    features: Floats
    """As `Record.coordinates` gives them."""


def overlooked(record: Record, coming: Coming, count: int, rng: np.random.Generator) -> Corrections:
    """`count` draws of the corrections, with the axes of the coming forecast."""
    found = Corrections.none(count, coming.forecast.centre.shape)
    shared = Draws.of(count, len(record.errors), rng)
    for entry, errors in enumerate(record.errors.T):
        spread = record.forecast.spread[:, entry]
        is_used = np.isfinite(errors) & ((spread > 0) | ~spread.any())
        rounding = 1e-9 * np.abs(record.history.outcomes[:, entry]).max()
        if is_used.sum() < FEW_ERRORS or np.ptp(errors[is_used]) <= rounding:
            continue
        draws = Draws(uniform=rng.random(shared.uniform.shape), normal=shared.normal[:, is_used])
        for lead in np.unique(coming.timing.lead).tolist():
            design = _Design(record, coming, entry, is_used, lead)
            for whole, part in zip(found, _of_entry(record, design, draws), strict=True):
                whole[:, design.is_wanted, entry] = part
    return found


def _of_entry(record: Record, design: "_Design", draws: Draws) -> Corrections:
    tags = record.tags
    spread = design.past_spread
    has_spread = spread.any()
    errors = design.errors / spread if has_spread else design.errors
    if tags.follows_outcomes:  # it has already allowed for any bias
        errors = errors - errors.mean()
    ratio = float(np.abs(errors).mean())
    scale = max(ratio, 1e-300) * (spread if has_spread else 1.0)
    errors = np.clip(errors / max(ratio, 1e-300), -LARGEST_ERROR, LARGEST_ERROR)
    if not has_spread:
        ratio = 1.0
    elif not record.is_out_of_sample:  # those can show that scenarios are too narrow, but not too wide
        ratio = max(ratio, 1.0)
    unit = max(np.abs(errors).mean(), 1e-300)
    line = _Line(design, errors, scale, draws)
    columns = design.of_errors(errors - line.explained)
    effects = Effects(columns.past * design.has_centre, errors - line.explained, ODDS * columns.shares, draws)
    left = errors - line.explained - columns.past @ effects.mean
    sizes = _Sizes(design, np.abs(left), ODDS, draws)
    overall = Effects(np.ones((len(left), 1)), np.log(ratio) + sizes.scores, np.array([ODDS]), draws)
    factors = np.abs(left).mean() / unit * sizes.draws * np.exp(overall.draws)
    own = np.where(design.coming_spread > 0, design.coming_spread, np.inf)
    # A spread that was fitted to these errors has their noise, so it gets a rival that ignores it. The past
    # spreads are those of the next period, and do not show how they grow with the lead.
    if np.ptp(spread) > 1e-9 * spread.max() and (design.lead == 1 or not tags.follows_outcomes):
        rival = _Sizes(design, np.abs(left) * spread, RIVAL_ODDS, draws)
        gain = np.log(sizes.fitted * spread / rival.fitted).sum()
        is_rival = draws.uniform[-1, :, None] < RIVAL_SHARE * expit(1 + gain / OVERFIT)
        factors = np.where(
            is_rival, ratio * np.mean(np.abs(left) * spread) / unit * rival.draws / own, factors
        )
    return Corrections(
        shift=line.shifts / own + ratio * effects.draws @ columns.coming.T,
        factor=factors * line.factors,
        trust=1 - line.shares,
        shape=(_shape(left / sizes.fitted) - _shape(errors))[:, None],
    )


def _shape(errors: Floats) -> Floats:
    """Their quantiles, in mean absolute deviations."""
    errors = errors - errors.mean()
    return np.asarray(np.quantile(errors, LEVELS) / max(np.abs(errors).mean(), 1e-12))


class _Line:
    """Least squares on the features and any plain trend, as a rival for the centre.

    A flexible forecaster has noise that no single column shows, but its disagreement with a line does. The
    `errors` are in units of `scale`.

    Attributes:
        shares: The line's in the centre of each draw, `(draws, 1)`.
        explained: What its mean share takes off each error.
        shifts: Of each coming centre, with the line's own error: `(draws, n)`.
        factors: On the spread, which take that error out of it.
    """

    def __init__(self, design: "_Design", errors: Floats, scale: Floats | float, draws: Draws) -> None:
        past, coming = np.vsplit(design.plain, [len(errors)])
        coefficients, root = least_squares_with_doubt(past, design.outcomes)
        trend_error = np.linalg.norm(root[-1]) * np.std(design.outcomes - past @ coefficients)
        if abs(coefficients[-1]) < PLAIN_TREND * trend_error:
            past, coming = np.vsplit(design.plain[:, :-1], [len(errors)])
            coefficients, root = least_squares_with_doubt(past, design.outcomes)
        basis = past @ root
        leverages = np.square(basis).sum(axis=1)
        left_out = (design.outcomes - past @ coefficients) / np.maximum(1 - leverages, 0.1)
        disagreement = (design.errors - left_out) / scale
        disagreement = (disagreement - disagreement.mean()).clip(-LARGEST_ERROR, LARGEST_ERROR)
        is_rival = design.has_centre and leverages.mean() < LINE_LEVERAGE and disagreement.std() > 1e-6
        self.shares = Effects(is_rival * disagreement[:, None], errors, np.ones(1), draws).draws.clip(0, 1)
        self.explained = self.shares.mean() * disagreement
        noise = draws.normal * left_out @ basis @ (coming @ root).T
        self.shifts = (
            self.shares * (coming @ coefficients - design.coming_centre) + np.sqrt(self.shares) * noise
        )
        self.factors = np.sqrt(1 - self.shares * leverages.mean())


class _Sizes:
    """A gamma regression of the sizes of errors, with a logarithmic link.

    Attributes:
        fitted: For each error.
        scores: What the fit leaves of each, as a share.
        draws: For each coming period, over the mean of the past ones: `(draws, n)`.
    """

    def __init__(self, design: "_Design", sizes: Floats, odds: float, draws: Draws) -> None:
        columns = design.of_sizes(sizes)
        sizes = sizes + 1e-9 * sizes.mean() + 1e-300
        factors = np.ones(len(sizes))
        for _ in range(3):  # Fisher scoring
            ratios = np.minimum(sizes / factors / np.mean(sizes / factors), LARGEST_ERROR)
            self.scores = ratios - ratios.mean()
            effects = Effects(columns.past, np.log(factors) + self.scores, odds * columns.shares, draws)
            factors = _factor(columns.past @ effects.mean)
        self.fitted = factors * np.mean(sizes / factors)
        usual = _factor(effects.draws @ columns.past.T).mean(axis=1, keepdims=True)
        self.draws = _factor(effects.draws @ columns.coming.T) / usual


def _factor(logarithms: Floats) -> Floats:
    return np.asarray(np.exp(logarithms.clip(-LARGEST_LOGARITHM, LARGEST_LOGARITHM)))


class _Columns(NamedTuple):
    past: Floats
    coming: Floats
    shares: Floats
    """Of each column, in its kind."""


class _Design:
    """One entry's errors that are used, and what they are regressed on for forecasts `lead` periods ahead."""

    def __init__(self, record: Record, coming: Coming, entry: int, is_used: Booleans, lead: int) -> None:
        self.lead = lead
        self.is_wanted = coming.timing.lead == lead
        self.errors = record.errors[is_used, entry]
        self.past_spread = record.forecast.spread[is_used, entry]
        self.coming_spread = coming.forecast.spread[self.is_wanted, entry]
        moment = record.history.moment
        rows = np.r_[is_used, self.is_wanted]
        self._periods = int(moment[-1]) + 1 if record.is_dated else 0
        self._moment = moment[is_used]
        self._origins = np.r_[moment - lead, coming.timing.origin][rows]
        self._time = np.r_[record.clock, coming.timing.clock][rows, None] / max(record.clock[-1], 1)
        centre = np.r_[record.forecast.centre[:, entry], coming.forecast.centre[:, entry]]
        features = coming.features[:, entry % record.history.width]
        self._known = self._centred(np.column_stack([centre, features])[rows])
        # Paths mix several models, so the errors of one do not show what their centre misses.
        self.has_centre = not record.tags.is_path
        self.coming_centre = coming.forecast.centre[self.is_wanted, entry]
        self.outcomes = record.history.outcomes[is_used, entry]
        free = self._centred(np.hstack([features[rows], self._time]), is_clipped=False)
        self.plain = np.hstack([np.ones_like(self._time), free])

    def of_errors(self, errors: Floats) -> _Columns:
        kinds = [np.ones_like(self._time), self._known, self._centred(self._known**2)]
        return self._joined(kinds + self._of_time(errors, self._time))

    def of_sizes(self, sizes: Floats) -> _Columns:
        # The link is logarithmic, so a size that grows in a straight line is concave in time.
        time = np.hstack([self._time, np.log(np.maximum(self._time, 0) + 0.25)])
        return self._joined([self._known, *self._of_time(sizes - sizes.mean(), time)])

    def _of_time(self, errors: Floats, time: Floats) -> list[Floats]:
        if not self._periods:
            return []
        counts = np.bincount(self._moment, minlength=self._periods)
        by_period = np.bincount(self._moment, errors, self._periods) / np.maximum(counts, 1)
        means = np.column_stack([lfilter([1 - kept], [1, -kept], by_period) for kept in MEMORIES])
        means = np.where(self._origins[:, None] >= 0, means[np.maximum(self._origins, 0)], 0)
        return [self._centred(part, is_clipped=False) for part in (time, means)]

    def _centred(self, columns: Floats, *, is_clipped: bool = True) -> Floats:
        """Clipped, an effect is not followed beyond the range in which it was seen."""
        past = columns[: len(self.errors)]
        low = past.min(axis=0)
        high = past.max(axis=0)
        width = np.where(high - low > 1e-9 * np.abs(high), high - low, np.inf)
        return np.asarray(((columns.clip(low, high) if is_clipped else columns) - past.mean(axis=0)) / width)

    def _joined(self, kinds: list[Floats]) -> _Columns:
        shares = np.concatenate([np.full(kind.shape[1], 1 / kind.shape[1]) for kind in kinds])
        past, coming = np.vsplit(np.hstack(kinds), [len(self.errors)])
        return _Columns(past=past, coming=coming, shares=shares)
