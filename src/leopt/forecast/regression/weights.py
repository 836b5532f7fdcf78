"""Handing the rows' weights to each step of a scikit-learn regressor that can take them."""

from typing import Any

from sklearn import config_context
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from leopt.core import Floats, InputError


def fit_weighted(model: Any, X: Any, Y: Floats, weights: Floats) -> None:
    """Fit `model`, a copy that may be changed, by scikit-learn's metadata routing."""
    _require_weights(model)
    with config_context(enable_metadata_routing=True):
        for step in (model, *model.get_params().values()):
            for method in ("fit", "score"):  # a search also scores its candidates by weight
                if not isinstance(step, type) and _can_request(step, method):
                    getattr(step, f"set_{method}_request")(sample_weight=True)
        model.fit(X, Y, sample_weight=weights)


def _can_request(step: Any, method: str) -> bool:
    setter = getattr(step, f"set_{method}_request", None)
    return setter is not None and "sample_weight" in setter.__signature__.parameters


def _require_weights(model: Any) -> None:
    """Routing is content if a scaler takes the weights, but what predicts must take them too."""
    if isinstance(model, Pipeline):
        inner = [model[-1]]
    else:
        inner = [getattr(model, name, None) for name in ("estimator", "regressor")]
        inner += [step for _, step in getattr(model, "estimators", ()) if step != "drop"]
    steps = [step for step in inner if step is not None]
    for step in steps:
        _require_weights(step)
    is_wrapper = bool(steps) or hasattr(model, "regressor")
    if not (is_wrapper or has_fit_parameter(model, "sample_weight")):
        raise InputError(
            f"The history has weights, but {type(model).__name__} cannot use them.",
            hint="Choose a regressor whose fit takes sample_weight, or leave the weights out.",
        )
