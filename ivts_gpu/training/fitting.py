"""The stages of `IntervalClassifier.fit`: the training period, the folds and the training run."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from ivts_gpu.data.compatibility import check_target
from ivts_gpu.data.dataset import Dataset
from ivts_gpu.data.spans import TimeSpans, get_time_spans
from ivts_gpu.models.ensemble import EnsembleClassifier
from ivts_gpu.training.build import build_network
from ivts_gpu.training.checkpoint import Checkpoint
from ivts_gpu.training.folds import (
    Folds,
    make_folds,
    make_forecast_folds,
    make_full_folds,
)
from ivts_gpu.training.model_file import encode_settings
from ivts_gpu.training.serialization import compute_sha256, to_json
from ivts_gpu.training.stacking import stack_views
from ivts_gpu.training.torch_state import isolate_torch_state
from ivts_gpu.training.trainer import Trainer
from ivts_gpu.training.training_data import TrainingData
from ivts_gpu.training.training_period import TrainingPeriod

if TYPE_CHECKING:
    from ivts_gpu.training.classifier import IntervalClassifier


def record_training_period(
    model: "IntervalClassifier", spans: TimeSpans | None, is_forecast: bool, validation_data: object
) -> None:
    """Set `training_period_`, which includes `validation_data` if that selects the epoch."""
    model.training_period_ = period = spans and TrainingPeriod.from_spans([spans], is_forecast)
    if not (spans and period and isinstance(validation_data, Dataset)):
        return
    check_target(validation_data.preparation, model.preparation_)
    if is_forecast and period.find_overlaps(validation_data).any():
        raise ValueError(
            f"validation_data must follow the training period, {period}; split the data "
            "with `ivts split` or `iv.split_by_time`"
        )
    other = get_time_spans(validation_data)
    if model.early_stopping and other and other.has_dates == spans.has_dates:
        model.training_period_ = TrainingPeriod.from_spans([spans, other], is_forecast)


def choose_folds(
    model: "IntervalClassifier",
    class_indices: np.ndarray,
    spans: TimeSpans | None,
    groups: Any,
    is_forecast: bool,
) -> Folds:
    settings = model.settings_
    if spans and is_forecast and groups is None:
        folds = make_forecast_folds(settings.members, spans)
    elif settings.members > 1 or settings.filters or settings.autoregression or settings.recency:
        folds = make_folds(class_indices, settings.members, spans, groups)
    else:
        return make_full_folds(len(class_indices), settings.members)
    if spans and not folds.holdout_mask.any():
        warnings.warn(
            "the windows are too few or overlap too much to hold any out, so the "
            "probabilities are not calibrated",
            stacklevel=3,
        )
    return folds


def train_network(
    model: "IntervalClassifier", data: TrainingData, validation: tuple[Tensor, Tensor] | None
) -> EnsembleClassifier:
    device, checkpoint = data.x.device, _open_checkpoint(model, data, validation)
    seed = _resolve_seed(model, checkpoint)
    with isolate_torch_state(device, seed):
        network = build_network(model.settings_, *model.shape_, data.class_count).to(device)
        trainer = Trainer(network, data, validation, model.settings_, model)
        model.history_ = trainer.run(seed, checkpoint)
    del trainer  # frees the cached images
    with isolate_torch_state(device, seed + 1):
        model.held_out_accuracy_ = stack_views(network, data)
    return network


def _open_checkpoint(
    model: "IntervalClassifier", data: TrainingData, validation: tuple[Tensor, Tensor] | None
) -> Checkpoint | None:
    if model.checkpoint is None:
        return None
    run = to_json([encode_settings(model.settings_), model.get_rank_and_world_size()[1]])
    masks = map(torch.from_numpy, data.folds)
    tensors = [data.x, data.labels, data.weights, *masks, *(validation or ())]
    named = {str(index): tensor for index, tensor in enumerate(tensors)}
    return Checkpoint(model.checkpoint, compute_sha256(run, named))


def _resolve_seed(model: "IntervalClassifier", checkpoint: Checkpoint | None) -> int:
    """Return one seed for all processes: that of the interrupted run, if there is one."""
    try:
        seeds = [int(np.random.default_rng(model.random_state).integers(2**32))]
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"random_state must be None or a non-negative integer, got {model.random_state!r}"
        ) from error
    if model.get_rank_and_world_size()[1] > 1:
        dist.broadcast_object_list(seeds)
    return checkpoint.header.get("seed", seeds[0]) if checkpoint else seeds[0]
