"""The scikit-learn estimator."""

import os
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import torch
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from ivts_gpu.data.compatibility import check_dates, check_preparation
from ivts_gpu.data.dataset import Dataset
from ivts_gpu.data.predictions import prediction_table
from ivts_gpu.data.scores import Scores
from ivts_gpu.data.spans import get_time_spans
from ivts_gpu.models.steps import compute_valid_mask
from ivts_gpu.ops.array_interop import Array
from ivts_gpu.training import evaluation, fitting, inputs
from ivts_gpu.training.export import export_network
from ivts_gpu.training.folds import (
    make_time_blocks,
)
from ivts_gpu.training.inference import apply_in_batches
from ivts_gpu.training.model_file import load_model, save_model
from ivts_gpu.training.presets import resolve_settings
from ivts_gpu.training.serialization import encode_array
from ivts_gpu.training.settings import Runtime, Settings
from ivts_gpu.training.training_data import TrainingData
from ivts_gpu.training.validation import validate_choice
from ivts_gpu.utils.devices import choose_device
from ivts_gpu.utils.files import StrPath
from ivts_gpu.utils.names import check_variable_names
from ivts_gpu.utils.point_tables import convert_point_table
from ivts_gpu.utils.validation import validate_integer

if TYPE_CHECKING:
    from ivts_gpu.preparation.pipeline import Sources

type Inputs = Array | Dataset | Sources


@dataclass(eq=False, repr=False, kw_only=True)
class IntervalClassifier(ClassifierMixin, TransformerMixin, BaseEstimator, Settings, Runtime):
    """Classify interval-valued series by WS-DAN on their D_K images, and by linear views.

    `X` is an array (n, d, T, 2) or (n, T, 2) with [lower, upper] last, a list of series of any
    lengths, a `Dataset`, or a table (n, T) of point values. A bound that is not finite is missing.
    A model that was fitted on the result of `iv.prepare` also takes raw files and DataFrames.
    A parameter that is "auto" is resolved from the preset and the data.

    Args:
        random_state: An integer seed, or None for a random one.
        preset: "default", "fast", or the published methods "paper" and "adaptive".
        images: "band", "square", "recurrence" or "adaptive".
        kernel: The kernel of the distance; a list of them for band and square images.
        views: For each image view, the names of its planes.
        lags: The rows of a band image.
        threshold, rate, sharpness, dimension, time_delay: As in `recurrence_plot`, for recurrence
            and adaptive images.
        image_size: The side to which training images are resized, or None.
        backbone: "compact", "convnet", the name of a timm model, or an `nn.Module`.
        pretrained: Whether a timm model starts from its pretrained weights.
        width: The channel count of a built-in backbone.
        attention_maps: The number of attention maps of each network.
        feature_scale: The norm of the root-normalized features, or None to leave them as pooled.
        members: The number of folds. Each trains one network for each image view.
        filters: The number of random filters of the ridge view; 0 omits the view.
        autoregression: The order of the autoregressive view; 0 omits the view.
        recency: The number of last steps in the recency view; 0 omits the view.
        loss: "cross_entropy", "hinge", "squared_hinge" or "exponential".
        label_smoothing: The fraction of the cross-entropy's target that is uniform.
        class_weight: None, "balanced", or a dict from label to weight.
        centre_weight: The weight of WS-DAN's centre loss.
        augmentation: The weight of WS-DAN's cropped and dropped images.
        crop: The number of steps in a training crop, or None for complete series.
        epochs: The number of passes over the training series.
        early_stopping: Stop after this many epochs without a lower validation loss, and restore
            the best epoch. It requires `validation_data`.
        batch_size: The number of crops in a step, for each fold.
        optimizer: "muon", "adamw" or "sgd".
        learning_rate: The peak learning rate.
        device: "auto", "cpu", "cuda" or "cuda:N".
        mixed_precision: Whether the networks train under autocast.
        cuda_graph: Whether a GPU replays the training step as a CUDA graph, where it can.
        distributed: Whether the processes of the default process group share each batch.
        checkpoint: The path of a file from which an interrupted fit resumes.
        verbose: Whether to show progress bars.

    Attributes:
        classes_: The labels, in the order of the columns of `predict_proba`.
        variables_: The names of the variables, or None.
        preparation_: The `preparation` of the training `Dataset`, or None.
        training_period_: The times of the training `Dataset`, which `evaluate` excludes, or None.
        shape_: The variable count and the length of the training series.
        n_features_in_: The length of the training series.
        history_: Each epoch's loss and accuracy on the training crops, and on `validation_data`.
        held_out_accuracy_: The accuracy on the series that the folds held out, or None.
        settings_: The settings, with every "auto" resolved.
        network_: The torch module, from series to logits.

    Example:
        >>> import ivts_gpu as iv
        >>> X, y = iv.simulate("DGP1", per_class=10, length=30)
        >>> iv.IntervalClassifier(preset="fast").fit(X, y).predict_proba(X).shape
        (50, 5)
    """

    def fit(
        self,
        X: Array | Dataset,
        y: Any = None,
        variables: Collection[str] | None = None,
        *,
        sample_weight: Any = None,
        groups: Any = None,
        validation_data: Dataset | tuple[Array, Any] | None = None,
    ) -> Self:
        """Train on the series `X`.

        Args:
            X: The series. A `Dataset` also supplies the defaults of `y` and `variables`, and the
                times by which the folds are split and purged of overlapping windows and horizons.
            y: The labels, (n,).
            variables: The names of the variables.
            sample_weight: Non-negative weights, (n,). Series of weight 0 are ignored.
            groups: Group identifiers, (n,). The series of a group are held out together.
            validation_data: A labelled `Dataset` or a pair `(X, y)`, scored after each epoch.

        Raises:
            ValueError: If a setting or an input is invalid, or if training diverges.
        """
        spans = time_blocks = self.preparation_ = None
        if isinstance(X, Dataset):
            spans, time_blocks = get_time_spans(X), make_time_blocks(X)
            self.preparation_ = X.preparation
            variables = X.variables if variables is None else variables
            y = X.labels if y is None else y
            X = X.x
        self.__dict__.pop("network_", None)  # a failed fit must not leave a mix of two models
        self.__dict__.pop("feature_names_in_", None)
        series = inputs.convert_series(convert_point_table(self, X, reset=True))
        labels = inputs.convert_labels(y, len(series))
        weights = inputs.compute_weights(labels, sample_weight, self.class_weight)
        if groups is not None:
            groups = inputs.convert_per_series("groups", groups, len(series))
        if len(rows := np.flatnonzero(weights)) < len(weights):
            series, labels, weights = series[torch.from_numpy(rows)], labels[rows], weights[rows]
            groups = None if groups is None else groups[rows]
            spans = spans and spans.select_rows(rows)
            time_blocks = None if time_blocks is None else time_blocks[rows]

        self.classes_, class_indices = inputs.encode_labels(labels)
        self._describe_series(series, variables)
        is_forecast = time_blocks is not None
        self.settings_ = resolve_settings(self, series.shape, is_forecast)
        fitting.record_training_period(self, spans, is_forecast, validation_data)
        device = choose_device(self.device)
        data = TrainingData(
            series.to(device),
            torch.tensor(class_indices, device=device),
            torch.tensor(weights / weights.mean(), dtype=torch.float32, device=device),
            fitting.choose_folds(self, class_indices, spans, groups, is_forecast),
            len(self.classes_),
            time_blocks,
        )
        self.network_ = fitting.train_network(
            self, data, self._convert_validation_data(validation_data, device)
        )
        return self

    def predict(self, X: Inputs) -> np.ndarray:
        """Return each series' most probable label, as (n,)."""
        class_indices = self._compute_logits(X).argmax(1)
        return self.classes_[class_indices]

    def predict_proba(self, X: Inputs) -> np.ndarray:
        """Return the probabilities (n, classes); uniform, with a warning, for an empty series."""
        return softmax(self._compute_logits(X), 1)

    def predict_log_proba(self, X: Inputs) -> np.ndarray:
        """Return the logarithms of `predict_proba`, without underflow."""
        return log_softmax(self._compute_logits(X), 1)

    def decision_function(self, X: Inputs) -> np.ndarray:
        """Return the logits (n, classes), or the log-odds (n,) of `classes_[1]` for two classes."""
        logits = self._compute_logits(X)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def score(self, X: Inputs, y: Any = None, sample_weight: Any = None) -> float:
        """Return the accuracy. A `Dataset` or a raw source supplies the default of `y`."""
        if y is None and inputs.is_raw_source(X):
            X = self.prepare(X, labelled=True)
        labels = X.labels if y is None and isinstance(X, Dataset) else y
        period = getattr(self, "training_period_", None)
        if (
            isinstance(X, Dataset)
            and period
            and period.is_forecast
            and period.find_overlaps(X).any()
        ):
            warnings.warn(
                f"some windows do not follow the training period, {period}, so the score is "
                "optimistic; split with `iv.split_by_time` or `iv.WalkForwardSplit`",
                stacklevel=2,
            )
        return super().score(X, labels, sample_weight)

    def prepare(self, sources: "Sources", *, labelled: bool = False, **options: Any) -> Dataset:
        """Make windows from files or DataFrames, with the options of the training data.

        Args:
            sources: As in `iv.prepare`.
            labelled: Whether to read the labels, and to drop the windows that have none.
            options: Keywords of `iv.prepare` that replace the stored ones, such as `latest=True`.

        Raises:
            ValueError: If the model stores no options, or a source is too short or lacks a
                column or the dates.
        """
        # Models that are given arrays need not import the file readers.
        from ivts_gpu.preparation.replay import replay_preparation

        check_is_fitted(self)
        if not self.preparation_:
            raise ValueError(
                "the model was trained on data that stores no preparation options, so it cannot "
                "read raw files; make a dataset from them with `ivts prepare`"
            )
        data = replay_preparation(self.preparation_, sources, labelled, options)
        if "time" not in options:
            check_dates(data, self.preparation_)
        return data

    def predict_table(
        self, X: "Dataset | Sources", *, latest: bool = False, **options: Any
    ) -> pd.DataFrame:
        """Return each window's start, end, series, most probable label and probabilities.

        Args:
            X: A `Dataset`, or the sources of `prepare`.
            latest: Whether to score only the window that ends at each series' last step.
            options: Passed to `prepare`.
        """
        data = self._convert_to_dataset(X, False, options | ({"latest": True} if latest else {}))
        return prediction_table(data, self.classes_, self.predict_proba(data))

    def evaluate(
        self,
        X: "Dataset | Sources",
        *,
        walk_forward: int | None = None,
        all_windows: bool = False,
        **options: Any,
    ) -> Scores:
        """Return the scores on the windows after the training period, beside the baselines'.

        Args:
            X: A labelled `Dataset`, or the sources of `prepare`.
            walk_forward: The number of test periods of a `WalkForwardSplit`. A clone of this
                estimator is fitted before each, so `X` may include the training period.
            all_windows: Whether to score the windows of the training period too.
            options: Passed to `prepare`.

        Raises:
            ValueError: If `X` has other variables or labels than the model, or no later window.
        """
        data = self._convert_to_dataset(X, True, options)
        if walk_forward is not None:
            split_count = validate_integer("walk_forward", walk_forward)
            return evaluation.evaluate_walk_forward(self, data, split_count)
        check_is_fitted(self)
        if not all_windows:
            data = evaluation.exclude_training_period(self, data, is_raw=data is not X)
        return evaluation.evaluate_model(self, data)

    def transform(self, X: Inputs) -> np.ndarray:
        """Return embeddings (n, features): the pooled features of each view's first network."""
        check_is_fitted(self)
        network = self.network_

        def compute_embeddings(batch: Tensor) -> Tensor:
            features = network.compute_member_outputs(batch).features[: network.image_view_count]
            return features.transpose(0, 1).flatten(1)

        return apply_in_batches(compute_embeddings, network, self._validate_input(X)).numpy(
            force=True
        )

    @torch.no_grad()
    def attention(self, X: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """Return the first view's images (n, planes, H, W) and all attention maps (n, maps, h, w).

        Columns are time. Rows are `settings_.lags` in band images, and time in the others.
        """
        check_is_fitted(self)
        network = self.network_
        images, mask = network.compute_images(self._validate_input(X).to(network.device)[None])
        maps = network.wsdan(images, mask).attention.unflatten(0, (-1, network.image_view_count))
        maps = maps.permute(2, 1, 0, 3, 4, 5).flatten(1, 3)  # by view, then fold
        first_view = images[0][:, network.imager.view_channels[0]]
        return first_view.numpy(force=True), maps.numpy(force=True)

    def check_variables(self, variables: Collection[str] | None) -> None:
        """Raise ValueError unless `variables` are the training data's names, in the same order."""
        check_is_fitted(self)
        check_variable_names(variables, self.variables_)

    def check_dataset(self, data: Dataset) -> None:
        """Raise ValueError if `data` has other variables or steps than the training data.

        Another window length gives a warning.
        """
        check_variable_names(data.variables, self.variables_)
        check_preparation(data.preparation, self.preparation_)
        if (length := data.x.shape[2]) != self.shape_[1]:
            warnings.warn(
                f"the windows have {length} steps, but the model was trained on {self.shape_[1]}",
                stacklevel=1,  # one location, so that a sequence of batches warns once
            )

    def save(self, path: StrPath) -> None:
        """Write the model atomically, as one safetensors file."""
        check_is_fitted(self)
        save_model(self, path)

    @classmethod
    def load(cls, path: StrPath, device: Any = "auto", backbone: nn.Module | None = None) -> Self:
        """Read a model onto `device`. One with a custom backbone needs that module again."""
        model = cls(device=device)
        load_model(model, path, backbone)
        model.network_.to(choose_device(device))
        return model

    def export(self, path: StrPath, length: int | None = None, dtype: Any = "float32") -> None:
        """Write a standalone program from series (batch, d, length, 2) to probabilities.

        Args:
            path: Ends in ".onnx" for ONNX, or in ".pt2" for `torch.export.load`.
            length: The input's step count, by default that of the training series. Pad shorter
                series with NaN.
            dtype: The input's, "float32" or "float64".
        """
        check_is_fitted(self)
        length = self.shape_[1] if length is None else length
        validate_integer("length", length, 2)
        validate_choice("dtype", dtype, ("float32", "float64"))
        example = torch.zeros(2, self.shape_[0], length, 2, dtype=getattr(torch, dtype))
        labels = self.classes_.astype(str) if self.classes_.dtype.kind in "Mm" else self.classes_
        metadata = {"classes": encode_array(labels)[0], "variables": self.variables_}
        export_network(self.network_, example, metadata, path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _describe_series(self, series: Tensor, variables: Collection[str] | None) -> None:
        _, variable_count, length, _ = series.shape
        if (compute_valid_mask(series).sum(1) < 2).all():
            raise ValueError(f"X of shape {tuple(series.shape)} has no series with two valid steps")
        if variables is not None and len(variables) != variable_count:
            raise ValueError(
                f"variables has {len(variables)} names, but X has {variable_count} variables"
            )
        self.variables_ = None if variables is None else [str(name) for name in variables]
        self.shape_, self.n_features_in_ = (variable_count, length), length

    def _convert_to_dataset(
        self, X: "Dataset | Sources", labelled: bool, options: dict[str, Any]
    ) -> Dataset:
        if not isinstance(X, Dataset):
            if not inputs.is_raw_source(X):
                raise ValueError(
                    f"X must be a Dataset, files or DataFrames, got {type(X).__name__}; "
                    "wrap arrays in iv.Dataset(x, y)"
                )
            return self.prepare(X, labelled=labelled, **options)
        for name, value in options.items():
            if value != (X.preparation or {}).get(name):
                raise ValueError(f"`{name}` applies to raw files and DataFrames, got a dataset")
        return X

    def _convert_validation_data(
        self, data: Dataset | tuple[Array, Any] | None, device: torch.device
    ) -> tuple[Tensor, Tensor] | None:
        if data is None:
            if self.early_stopping is not None:
                raise ValueError("early_stopping requires validation_data")
            return None
        pair = (data, data.labels) if isinstance(data, Dataset) else data
        if not isinstance(pair, (tuple, list)) or len(pair) != 2 or len(pair[0]) == 0:
            raise ValueError("validation_data must be a non-empty Dataset or pair (X, y)")
        series = self._validate_input(pair[0])
        labels = inputs.convert_labels(pair[1], len(series))
        class_indices = inputs.find_class_indices(labels, self.classes_, "validation_data")
        return series.to(device), torch.tensor(class_indices, device=device)

    def _validate_input(self, X: Inputs) -> Tensor:
        # Without stored options, a DataFrame is a table of point-valued series.
        if inputs.is_raw_source(X) and (self.preparation_ or isinstance(X, str | os.PathLike)):
            X = self.prepare(X)
        if is_dataset := isinstance(X, Dataset):
            self.check_dataset(X)
            X = X.x
        series = inputs.convert_series(convert_point_table(self, X, reset=False))
        if series.shape[1] != self.shape_[0] or series.shape[2] == 0:
            names = f" ({', '.join(self.variables_)})" if self.variables_ else ""
            raise ValueError(
                f"X has shape {tuple(series.shape)}, but the model was trained on {self.shape_[0]} "
                f"variables{names}; pass (n, {self.shape_[0]}, T, 2) with T >= 1"
            )
        if not is_dataset and self.variables_:
            inputs.check_relative_variables(series, self.variables_)
        return series

    def _compute_logits(self, X: Inputs) -> np.ndarray:
        check_is_fitted(self)
        series = self._validate_input(X)
        logits = apply_in_batches(self.network_, self.network_, series, self.verbose).cpu()
        if empty_count := int((logits == 0).all(1).sum()):
            warnings.warn(
                f"{empty_count} of {len(logits)} series have too few values to classify; "
                "their probabilities are uniform",
                stacklevel=3,
            )
        return logits.double().numpy()
