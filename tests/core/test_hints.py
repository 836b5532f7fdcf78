"""Errors and notes name settings as each interface spells them."""

import pickle

import pytest
from parallel.parallel_cases import shop

import leopt
from leopt.core import Hint, Option
from leopt.core.errors import worded


def as_flag(option):
    return f"--{option.name}"


def test_a_hint_is_text_that_keeps_its_options():
    hint = pickle.loads(pickle.dumps(Hint(Hint("Pass ", Option("known", {"oven": ...})), ".")))
    assert hint == "Pass known={'oven': ...}."
    assert worded(hint, as_flag) == "Pass --known."
    assert worded("A plain note.", as_flag) == "A plain note."


@pytest.mark.parametrize(
    "demand", [leopt.Normal([9, 9], 1), leopt.Sampler(lambda n, rng: rng.random((n, 2)))]
)
def test_python_is_not_told_of_a_flag_or_of_an_argument_that_it_lacks(demand):
    with pytest.raises(leopt.InputError) as caught:
        leopt.solve(shop(), demand, "extensive")
    assert ".sample(1000, rng=0)" in str(caught.value)
    assert "--" not in str(caught.value)
    assert "Use a sample: --samples." in caught.value.worded(as_flag)


@pytest.mark.parametrize(("own", "text"), [(None, "Bad. Try --seed."), ("Look.", "Bad. Look. Try --seed.")])
def test_a_caller_s_advice_follows_the_error_s_own(own, text):
    error = leopt.InputError("Bad.", hint=own)
    error.advise("Try ", Option("seed"), ".")
    assert error.worded(as_flag) == text
