"""Seeded random models around each of CVXPY's atoms, attributes and constraints.

In a case, `a()` is a new argument of any sign and `p()` a positive one. Each takes a shape, by default `s`.
`b()` and `q()` are the same in a shape that broadcasts to `s`, `S()` is a positive definite matrix, and
`on()` is boolean. `plain()` holds no atom, and `K(shape)` is known data. `axis` is an axis of `s`, and
`axes` may also be several or None.
"""

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine import wraps
from scipy import sparse

AFFINE = """
a() + b() - b()
-a()
cp.matmul(K((m, n)), a(pick((n,), (n, m))))
a((*s, n)) @ K((n, m))
K((*s, m, n)) @ a((n, m))
K((n,)) @ a((*s, n, m))
sparse.csr_array(np.triu(np.ones((n, n)))) @ a((n, m))
a((m, n)) @ (-cp.Constant(sparse.eye_array(n)).T)[:, :1]
cp.multiply(sparse.csc_matrix(np.eye(n)), a((n, n))) + sparse.eye_array(n)
cp.multiply(K(s), b())
a() / (K(s) + 3)
cp.vdot(K(s), a())
cp.scalar_product(a(), K(s))
cp.outer(K((m,)), a((n,)))
cp.bmat([[a((n, m)), a((n, 1))], [a((1, m)), a((1, 1))]])
cp.block([[a((n, m)), a((n, 1))], [a((1, m)), a((1, 1))]])
cp.broadcast_to(b(), (2, *s))
cp.promote(a(()), s)
cp.conj(a()) + cp.real(a()) + cp.imag(a())
cp.conv(K((m,)), a((n,)))
cp.convolve(K((m,)), a((n,)))
cp.cumsum(a(), pick(axis, None))
cp.diag(a((n,)), pick(-1, 0, 2))
cp.diag(a((3, 3)), pick(-1, 0, 2))
cp.diff(a(tuple(size + 2 for size in s)), pick(1, 2), axis)
cp.einsum("ij,jk->ki", K((m, n)), a((n, 2)))
cp.einsum("iij->j", a((n, n, m)))
cp.hstack([a(), a()])
cp.vstack([a(), a()])
cp.concatenate([a(), a()], pick(axis, None))
cp.stack([a(), a()], axis)
cp.kron(K((m, 2)), a((n, m)))
cp.kron(a((n, m)), K((m, 2)))
cp.partial_trace(a((6, 6)), (2, 3), pick(0, 1))
cp.partial_transpose(a((6, 6)), (2, 3), pick(0, 1))
cp.deep_flatten([a(), [a()]])
cp.reshape(a(), pick(-1, s[::-1], (1, -1)), order)
cp.vec(a(), order)
cp.squeeze(a((1, *s, 1)), pick(None, 0, -1))
cp.sum(a(), axes, keep)
cp.mean(a(), axes, keep)
cp.trace(a(pick((n, n), (2, n, n))))
cp.trace(K((m, n)) @ a((n, m)))
cp.transpose(a(), pick(None, tuple(rng.permutation(len(s)).tolist())))
cp.permute_dims(a(), rng.permutation(len(s)).tolist())
cp.swapaxes(a(), axis, -1)
cp.moveaxis(a(), [axis], [0])
cp.vec(cp.upper_tri(a(pick((3, 3), (2, 3, 3)))), "C")
cp.vec_to_upper_tri(a((3,)), keep)
cp.symmetric_wrap(S()) + cp.hermitian_wrap(S()) + cp.psd_wrap(S()) + wraps.nsd_wrap(-S())
cp.skew_symmetric_wrap(a((n, n)))
wraps.nonneg_wrap(p()) + wraps.nonpos_wrap(-p())
a()[pick(0, -1, slice(None, None, -1), None, ..., [0, 0, -1], (..., slice(1, None)), (..., None, 0))]
a()[rng.random(s) < 0.7]
a((3, n, 2))[[2, 0], :, [1, 0]]
"""

NONLINEAR = """
cp.abs(a())
cp.pos(a())
cp.neg(a())
cp.scalene(a(), 2, 3)
cp.maximum(a(), b(), pick(0, b()))
cp.minimum(b(), a())
cp.max(a(), axes, keep)
cp.min(a(), axes, keep)
cp.ptp(a(), axes, keep)
cp.cummax(a(), axis)
cp.sum_largest(a(), pick(1, 1.5, 2, 9), axes, keep)
cp.sum_smallest(a(), pick(1, 1.5, 2, 9), axes, keep)
cp.cvar(a(), pick(0, 0.3, 0.9), axes, keep)
cp.dotsort(a((3, n)), pick([1, -2], K((2,)), K((3, 1))))
cp.norm1(a(), axes, keep)
cp.norm_inf(a(), axes, keep)
cp.norm(a(), pick(1, 2, "inf"), axis, keep)
cp.norm(a((m, n)), pick(1, "inf", "fro"))
cp.norm2(a(), axis)
cp.pnorm(a(), 2, axes, keep)
cp.pnorm(a(), pick(1.5, 3, 1.618), approx=keep)
cp.pnorm(p(), pick(0.5, -1, -2.5), approx=keep)
cp.mixed_norm(a((m, n)), pick(1, 2), pick(1, 2, "inf"))
cp.tv(a(pick((3,), (3, 2))))
cp.square(a())
cp.sum_squares(a(), axes, keep)
cp.var(a(), axes, keep)
cp.std(a(), axes, keep)
cp.quad_over_lin(a(), p(()), axes, keep)
cp.quad_form(a(pick((n,), (n, 1))), pick(1, -1) * pick(definite, singular, sparse.csr_array(definite)))
cp.quad_form(a((n,)), cp.diag(K((n,)) + 2), assume_PSD=True)
cp.matrix_frac(a((n,)), definite)
cp.huber(a(), pick(0.3, 2, cp.abs(K(()))))
cp.huber(a(), 0.5, p(()))
cp.power(a(), pick(0, 1, 2, 4, 8), approx=keep)
cp.power(plain(), pick(3, 5, 6), approx=keep)
cp.power(p(), pick(-2, -0.5, 0.3, 1.5, 2.2, np.pi), approx=keep)
cp.sqrt(p())
cp.inv_pos(p())
cp.inv_prod(p((n,)))
cp.geo_mean(p(), axis=axes, keepdims=keep)
cp.geo_mean(p((3,)), pick([1, 2, 1], [0, 1, 3], [0.1, 0.37, 0.2]))
cp.harmonic_mean(p())
cp.exp(a())
2 ** a()
cp.log(p())
cp.log1p(p())
cp.entr(p())
cp.rel_entr(p(), q())
cp.kl_div(q(), p())
cp.logistic(a())
cp.log_sum_exp(a(), axes, keep)
cp.xexp(p())
cp.loggamma(p())
cp.log_normcdf(a())
~on()
on() & on()
on() | on() | on()
on() ^ on()
"""

# leopt takes these of known data alone.
OF_KNOWN_DATA = """
cp.geo_mean(p((3,)), approx=False)
cp.power(p(), K(()))
cp.ceil(a()) + cp.floor(a()) + cp.sign(a())
cp.cumprod(p(), axis)
cp.prod(a(), axes, keep)
cp.length(a((n,)))
cp.dist_ratio(a((n,)), np.zeros(n), np.ones(n))
cp.one_minus_pos(p() / 9)
cp.diff_pos(p() + 9, p())
cp.gmatmul(pick(np.ones((2, n)), K((2, n))), p((n,)))
cp.eye_minus_inv(p((n, n)) / 30)
cp.resolvent(p((n, n)), 30)
cp.pf_eigenvalue(p((n, n)))
cp.condition_number(S())
cp.gen_lambda_max(S(), S())
cp.lambda_max(S())
cp.lambda_min(S())
cp.lambda_sum_largest(S(), 1)
cp.lambda_sum_smallest(S(), 1)
cp.log_det(S())
cp.matrix_frac(a((n,)), S())
cp.tr_inv(S())
cp.sigma_max(a((m, n)))
cp.normNuc(a((m, n)))
cp.von_neumann_entr(S())
cp.quantum_rel_entr(S(), S())
cp.quantum_cond_entr(cp.kron(np.eye(2), S()), (2, n))
cp.nlp.sin(a()) + cp.nlp.cos(a()) + cp.nlp.tan(a() / 9) + cp.nlp.atan(a()) + cp.nlp.atan2(a(), p())
cp.nlp.sinh(a()) + cp.nlp.tanh(a()) + cp.nlp.asinh(a()) + cp.nlp.atanh(a() / 9) + cp.nlp.normcdf(a())
"""

NEVER = """
cp.perspective(cp.square(cp.Variable(bounds=[1, 2])), cp.Variable(nonneg=True)) + a(())
cp.suppfunc(z := cp.Variable(n), [cp.norm(z) <= 1])(a((n,)))
"""

CONSTRAINTS = """
a() <= b() + slack
b() + slack >= a()
a() == slack - 5
cp.NonNeg(a() + slack)
cp.NonPos(a() - slack)
cp.Zero(a() + slack - 5)
cp.SOC(cp.sum(slack), a((n,)))
cp.SOC(cp.sum(slack) + p((n,)), a((m, n)))
cp.SOC(cp.sum(slack) + p((m,)), a((m, n)), axis=1)
cp.SOC(cp.sum(slack) + p((m * n,)), a((2, m, n)))
cp.SOC(cp.sum(slack) + (w := p(())), cp.hstack([cp.sum(slack) - w, a((n,))]))
cp.ExpCone(a() - 1, p(), p() + slack)
cp.PowCone3D(p() + slack, p(), a(), pick(0.3, rng.uniform(0.3, 0.7, s)))
cp.PowCone3DApprox(p() + slack, p(), a(), 0.25)
"""

REFUSED_CONSTRAINTS = """
cp.PSD(S() + cp.sum(slack))
cp.RSOC(cp.sum(slack), p(()), a((n,)))
cp.PowConeND(p((3,)) + cp.sum(slack), a(()), np.array([0.2, 0.3, 0.5]))
cp.FiniteSet(a() + slack, [1, 2])
cp.RelEntrConeQuad(p((n,)), p((n,)), a((n,)) + cp.sum(slack), 3, 3)
cp.OpRelEntrConeQuad(S(), S(), S() + cp.sum(slack), 3, 3)
"""

ATTRIBUTES = """
dict(nonneg=True)
dict(nonpos=True)
dict(pos=True)
dict(neg=True)
dict(integer=pick(True, False, None, 0))
dict(boolean=pick(True, False, None, 0))
dict(integer=[(0, 1), (1, 1)])
dict(boolean=([0, 0], [0, 1]), integer=[(1, 0)])
dict(integer=True, nonneg=True, bounds=[-1.5, 1.5])
dict(symmetric=True)
dict(symmetric=True, nonneg=True)
dict(symmetric=True, bounds=[np.array([[-1, 0.2], [0.2, -0.5]]), 1])
dict(diag=True)
dict(diag=True, nonneg=True)
dict(sparsity=([0, 1], [1, 1]))
dict(sparsity=([0, 1], [1, 1]), bounds=[-1, 0.5])
dict(bounds=[None, 0.7])
dict(bounds=[np.array([[-np.inf, 0], [-1, 0.3]]), np.inf])
dict(nonpos=True, bounds=[-0.5, 3])
"""

REFUSED_ATTRIBUTES = """
dict(PSD=True)
dict(NSD=True)
dict(complex=True)
dict(imag=True)
dict(hermitian=True)
"""

ROLES = "first", "second", "known", "uncertain", "constant", "mixed", "nested"
SHAPES = (), (1,), (3,), (1, 3), (3, 1), (2, 3), (2, 2), (2, 2, 2), (2, 3, 2), (3, 1, 2)
SCENARIOS = 2


def lines(*tables):
    return [line for table in tables for line in table.strip().splitlines()]


class Case:
    """Draws one model, the same for the same seed.

    With a `scenario`, numbers stand for the parameters, and the first stage is shared through `decided`.
    """

    def __init__(self, seed, role, scenario=None, decided=None):
        self.rng = np.random.default_rng(seed)
        self.role = role
        self.scenario = scenario
        self.decided = [] if decided is None else decided
        self.first = []
        self.uncertain = []
        self.outcomes = []
        self.known = {}
        self.costs = []
        self.shape = self.pick(*SHAPES)
        self.size = self.pick(2, 3)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def value(self, source, **more):
        rank = len(self.shape)
        axis = int(self.rng.integers(-rank, rank)) if rank else 0
        several = tuple(self.rng.permutation(rank)[: self.pick(1, 2)].tolist())
        line = self.rng.normal(size=(self.size, self.size))
        names = {
            "cp": cp,
            "np": np,
            "sparse": sparse,
            "wraps": wraps,
            "rng": self.rng,
            "pick": self.pick,
            "s": self.shape,
            "n": self.size,
            "m": self.pick(1, 2, 3),
            "axis": axis,
            "axes": self.pick(None, axis, axis, several) if rank else None,
            "keep": self.pick(True, False),
            "order": self.pick("C", "F"),
            "definite": line @ line.T + np.eye(self.size),
            "singular": np.outer(line[0], line[0]),
            "a": lambda shape=self.shape: self.argument(shape, -1.5),
            "p": lambda shape=self.shape: self.argument(shape, 0.3),
            "b": lambda: self.argument(self.narrower(), -1.5),
            "q": lambda: self.argument(self.narrower(), 0.3),
            "K": lambda shape: self.leaf(self.pick("known", "constant"), shape, -1.5),
            "plain": lambda: self.leaf(self.leaf_role(), self.shape, -1.5),
            "S": self.matrix,
            "on": lambda: self.leaf(self.leaf_role(), self.shape, 0, boolean=True),
        }
        return eval(source, names | more)

    def narrower(self):
        kept = self.shape[self.rng.integers(len(self.shape) + 1) :]
        return tuple(self.pick(1, length, length) for length in kept)

    def matrix(self):
        entries = self.argument((self.size, self.size), -1.5)
        return cp.symmetric_wrap((entries + entries.T) / 30 + np.eye(self.size))

    def leaf_role(self):
        return self.pick(*ROLES[:5]) if self.role in ("mixed", "nested") else self.role

    def argument(self, shape, least):
        found = self.leaf(self.leaf_role(), shape, least)
        if self.role == "mixed":
            found = found + self.leaf(self.pick("first", "second"), shape, least)
        if self.role == "nested":
            other = self.leaf(self.pick("first", "second"), shape, least)
            offset = self.pick(0, self.leaf("known", shape, least) ** 3)
            found = self.pick(cp.maximum, cp.minimum)(found, other) if least > 0 else cp.abs(found - other)
            found = self.pick(1, 1, -1 if least < 0 else 1) * (found + offset)
        return found

    def leaf(self, role, shape, least, **attributes):
        """A variable, a parameter or a constant, whose entries lie between `least` and 1.5."""
        values = self.rng.uniform(least, 1.5, (SCENARIOS, *shape))
        if "boolean" in attributes:
            values = values.clip(0, 1).round()
        elif least > 0:
            attributes = {"pos": True}
        if role in ("first", "second"):
            return self.variable(role, shape, bounds=[least, 1.5], **attributes)
        if role == "constant" or self.scenario is not None:
            numbers = values[self.scenario if role == "uncertain" else 0]
            return cp.Constant(numbers.astype(bool) if "boolean" in attributes else numbers)
        parameter = cp.Parameter(shape, **attributes)
        if role == "uncertain":
            self.uncertain.append(parameter)
            self.outcomes.append(values.reshape(SCENARIOS, -1))
        else:
            self.known[parameter.name()] = values[0]
        return parameter

    def variable(self, role, shape, **attributes):
        variable = cp.Variable(shape, **attributes)
        if role == "first":
            if len(self.first) == len(self.decided):
                self.decided.append(variable)
            variable = self.decided[len(self.first)]
            self.first.append(variable)
        self.costs.append(self.weighted(variable, -0.7, 0.7))
        return variable

    def weighted(self, expression, least=0.5, most=1.5):
        """Unequal weights tell the entries apart."""
        return cp.sum(cp.multiply(self.rng.uniform(least, most, expression.shape), expression))

    def model(self, cost, constraints=()):
        """With a variable and an uncertain parameter of its own, so that every case has both."""
        anchor = self.variable("first", (), bounds=[0, 1])
        total = cost + sum(self.costs) + cp.multiply(self.leaf("uncertain", (), -1.5), anchor)
        return cp.Problem(self.pick(cp.Minimize(total), cp.Maximize(-total)), list(constraints))

    def around(self, value, sign):
        """A model that pushes `sign * value` down, in its objective or in a constraint."""
        if self.pick(True, False):
            return self.model(sign * self.weighted(value))
        top = self.variable("second", value.shape, bounds=[-1e4, 1e4])
        return self.model(self.weighted(top, 1, 2), [value <= top if sign > 0 else value >= -top])
