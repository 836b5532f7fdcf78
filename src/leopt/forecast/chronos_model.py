"""Chronos-2 and Chronos-Bolt, through the chronos-forecasting package. Only this module needs torch."""

import os
import warnings
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from leopt.core import Booleans, Floats, InputError

BATCH = 256  # series in one pass, as in chronos-forecasting


class Task(NamedTuple):
    """One series to forecast. Both fields have NaN where a value is unknown."""

    past: Floats
    covariates: Floats
    """Shape `(past + coming periods, covariates)`. Categories are numbered."""


class ChronosModel:
    """A model by its name on the Hugging Face hub, or its folder.

    Attributes:
        levels: Those of its quantiles.
        reach: The periods ahead that it was trained for.
        reads_covariates: Whether it is a Chronos-2.
    """

    def __init__(self, name: str) -> None:
        try:
            import chronos
            import torch
            from chronos.chronos_bolt import ChronosBoltModelForForecasting
            from transformers import AutoConfig
        except ImportError as error:
            raise ImportError('Pretrained needs an extra: pip install "leopt[pretrained]"') from error

        # The classes and the attention are chosen here, since a model's own settings could name other code.
        kinds: dict[Any, tuple[Any, Any, str]] = {
            "Chronos2Pipeline": (chronos.Chronos2Pipeline, chronos.Chronos2Model, "sdpa"),
            "ChronosBoltPipeline": (chronos.ChronosBoltPipeline, ChronosBoltModelForForecasting, "eager"),
        }
        if (os.path.isabs(name) or name.startswith(".")) and not os.path.isdir(name):
            raise InputError(f"Pretrained cannot load {name!r}. There is no such folder.")
        try:
            kind = getattr(
                AutoConfig.from_pretrained(name, trust_remote_code=False), "chronos_pipeline_class", None
            )
            if kind not in kinds:
                raise ValueError("It is neither a Chronos-2 nor a Chronos-Bolt.")
            pipeline, network, attention = kinds[kind]
            with torch.random.fork_rng(devices=[]):
                weights = network.from_pretrained(
                    name, use_safetensors=True, trust_remote_code=False, attn_implementation=attention
                )
        except (OSError, ValueError) as error:
            raise InputError(
                f"Pretrained cannot load {name!r}. {str(error).strip().splitlines()[0]}",
                hint="Give a name on the Hugging Face hub, such as 'amazon/chronos-2', or a folder with "
                "config.json and model.safetensors.",
            ) from error
        self._pipeline = pipeline(model=weights)
        self.levels = np.array(self._pipeline.quantiles, dtype=float)
        self.reach = int(self._pipeline.model_prediction_length)
        self.reads_covariates = kind == "Chronos2Pipeline"

    def quantiles(self, tasks: Sequence[Task], leads: int, is_category: Booleans) -> Floats:
        """Shape `(tasks, leads, levels)`. Each task has an observed value, and all have one length."""
        import torch

        # The models work in single precision, which would lose small changes on a high level.
        past = np.array([task.past for task in tasks])
        centre = np.nanmean(past, axis=1, keepdims=True)
        scale = np.nanstd(past, axis=1, keepdims=True)
        targets = ((past - centre) / np.where(scale > 0, scale, 1)).astype(np.float32)
        with warnings.catch_warnings(), torch.random.fork_rng(devices=[]):
            warnings.filterwarnings("ignore", "We recommend keeping prediction length")
            if self.reads_covariates:
                inputs = [
                    _input(target, task.covariates, is_category)
                    for target, task in zip(targets, tasks, strict=True)
                ]
                found = self._pipeline.predict(inputs, prediction_length=leads, batch_size=BATCH)
            else:
                batches = torch.from_numpy(targets).split(BATCH)
                found = [self._pipeline.predict(batch, prediction_length=leads) for batch in batches]
        return np.asarray(centre[:, None] + scale[:, None] * torch.cat(found).numpy().transpose(0, 2, 1))


@lru_cache(maxsize=2)
def chronos_model(name: str) -> ChronosModel:
    """Forecasters share the weights and keep only the name, so their copies and pickles stay small."""
    return ChronosModel(name)


def _input(target: np.ndarray, covariates: Floats, is_category: Booleans) -> dict[str, Any]:
    columns = {
        str(place): values.astype(str) if is_category[place] else values.astype(np.float32)
        for place, values in enumerate(covariates.T)
    }
    return {
        "target": target,
        "past_covariates": {name: values[: len(target)] for name, values in columns.items()},
        "future_covariates": {name: values[len(target) :] for name, values in columns.items()},
    }
