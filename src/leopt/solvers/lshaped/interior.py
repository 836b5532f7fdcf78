"""An interior-point method for masters with many estimates.

Each θ appears only in its own cuts, so it can be eliminated from Newton's equations. That leaves a dense
system the size of the first stage, and a solve costs about the same however many cuts have changed.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from leopt.core import Floats
from leopt.solvers.lshaped.cuts import NO_OWNER, Cuts
from leopt.solvers.program import Program

_MOST_ITERATIONS = 80
STATS = [0, 0, 0, 0]


class Accuracy(NamedTuple):
    """Stop once the duality gap is below `absolute`, or below `share` of the descent from the centre."""

    absolute: float
    share: float


def minimize(first: Program, probabilities: Floats, cuts: Cuts, centre: Floats, lower: Floats, upper: Floats, accuracy: Accuracy) -> tuple[Floats, Floats] | None:
    n = len(centre)
    owned = np.flatnonzero(cuts.owner != NO_OWNER)
    owned = owned[np.argsort(cuts.owner[owned], kind="stable")]
    owner = cuts.owner[owned]
    counts = np.bincount(owner, minlength=len(probabilities))
    if not counts.all():
        return None
    radius = max(abs(upper - centre).max(), abs(lower - centre).max())
    moves = upper > lower
    centre = np.where(moves, centre, lower)
    level = cuts.at(centre)
    matrix = np.zeros((len(first.row_lower), n))
    matrix[first.row, first.column] = first.value
    walls = np.flatnonzero(cuts.owner == NO_OWNER)
    rows = np.vstack([matrix, cuts.slope[walls].toarray()])[:, moves]
    activity = np.append(matrix @ centre, level[walls])
    low = (np.append(first.row_lower, np.full(len(walls), -np.inf)) - activity) / radius
    high = (np.append(first.row_upper, np.zeros(len(walls))) - activity) / radius
    reach = abs(rows).sum(axis=1)
    equal = (low == high) & (reach > 0)
    above, below = (low > -reach) & ~equal & (reach > 0), (high < reach) & ~equal & (reach > 0)
    norm = np.maximum(np.linalg.norm(rows, axis=1), 1e-300)
    rows, low, high = rows / norm[:, None], np.where(reach > 0, low, 0) / norm, np.where(reach > 0, high, 0) / norm
    lo, hi = ((lower - centre) / radius)[moves], ((upper - centre) / radius)[moves]
    nn = len(lo)
    G = np.vstack([rows[above], -rows[below], np.eye(nn), -np.eye(nn)])
    h = np.concatenate([low[above], -high[below], lo, -hi])
    E, e = rows[equal], low[equal]

    starts = np.append(0, np.cumsum(counts))
    b = level[owned]
    top = np.maximum.reduceat(b, starts[:-1])
    b = (b - top[owner]) / radius
    A = cuts.slope[owned].toarray()[:, moves]
    c = first.cost[moves]
    single = counts[owner] == 1
    c = c + probabilities[owner[single]] @ A[single]
    multipliers = np.zeros(len(cuts))
    multipliers[owned[single]] = probabilities[owner[single]]
    A, b, owned = A[~single], b[~single], owned[~single]
    p, counts = probabilities[counts > 1], counts[counts > 1]
    owner = np.repeat(np.arange(len(p)), counts)
    starts = np.append(0, np.cumsum(counts))
    K = len(b)
    def gsum(v):
        return np.bincount(owner, v, len(p))

    u = (lo + hi) / 2
    lam = (p / counts)[owner]
    spread = max(np.abs(c + lam @ A).sum() * 0.3, lam @ np.linalg.norm(A, axis=1) * 0.3, 1e-9)
    vals = b + A @ u
    theta = (np.maximum.reduceat(vals, starts[:-1]) if K else np.zeros(0)) + spread
    s = np.append(theta[owner] - vals, np.maximum(G @ u - h, 0.5))
    w = np.append(lam, np.full(len(h), 1 / len(h)))
    lam = spread * w / s
    y = np.zeros(len(e))
    kkt = np.zeros((nn + len(e),) * 2)
    kkt[nn:, :nn], kkt[:nn, nn:] = E, E.T
    STATS[0] += 1; STATS[2] += K
    for _ in range(_MOST_ITERATIONS):
        STATS[1] += 1
        rp = s - np.append(theta[owner] - A @ u - b, G @ u - h)
        re = e - E @ u
        rdu = c + lam[:K] @ A - lam[K:] @ G - y @ E
        rdt = p - gsum(lam[:K])
        gap = s @ lam
        descent = -(c @ u + p @ theta)
        feas = max(abs(rp[K:]).max(), abs(re).max(initial=0))
        if feas * radius < 1e-9 and gap + abs(rdu).sum() + abs(rdt).sum() * 0 < max(accuracy.absolute / radius, accuracy.share * descent):
            x = centre.copy()
            x[moves] += radius * u
            multipliers[owned] = lam[:K]
            if not first.admits(x):
                break
            return x, multipliers
        d = lam / s
        D = gsum(d[:K])
        mean = sparse.csr_array((d[:K] / D[owner], np.arange(K), starts), (len(p), K)) @ A
        B = A - mean[owner]
        B *= np.sqrt(d[:K])[:, None]
        GG = G * np.sqrt(d[K:])[:, None]
        M = B.T @ B + GG.T @ GG
        kkt[:nn, :nn] = M
        kkt[range(nn), range(nn)] *= 1 + 1e-14
        kkt[range(nn, len(kkt)), range(nn, len(kkt))] = -1e-14
        lu, piv, info = lapack.dgetrf(kkt)
        if info:
            break

        def newton(rc):
            t = rc / s + d * rp
            rt = gsum(t[:K]) - rdt
            ru = t[K:] @ G - t[:K] @ A - rdu + rt @ mean
            sol = lapack.dgetrs(lu, piv, np.append(ru, re))[0]
            du, dy = sol[:nn], -sol[nn:]
            dt = rt / D + mean @ du
            ds = np.append(dt[owner] - A @ du, G @ du) - rp
            dl = (rc - lam * ds) / s
            return du, dt, dy, ds, dl, 1 / max((-ds / s).max(), 1e-9), 1 / max((-dl / lam).max(), 1e-9)

        du, dt, dy, ds, dl, ap, ad = newton(-s * lam)
        ap, ad = min(ap, 1), min(ad, 1)
        sigma = ((s + ap * ds) @ (lam + ad * dl) / gap) ** 2
        du, dt, dy, ds, dl, ap, ad = newton(sigma * gap / w.sum() * w - s * lam - ds * dl * min(1,ap*ad*4))
        ap, ad = min(0.99 * ap, 1), min(0.99 * ad, 1)
        u, theta, s = u + ap * du, theta + ap * dt, s + ap * ds
        y, lam = y + ad * dy, lam + ad * dl
        if not np.isfinite(gap) or gap > 1e12 * spread:
            break
    STATS[3] += 1
    return None
