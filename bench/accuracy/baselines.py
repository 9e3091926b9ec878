"""The baseline classifiers. Each gets lower, upper, centre and width, standardized."""

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.pipeline import Pipeline, make_pipeline
from torch import nn

BASELINES = ("MiniRocket", "MultiRocket-Hydra", "QUANT", "FCN")


def build_baseline(name: str, seed: int) -> Pipeline:
    if name == "FCN":
        return make_pipeline(PointChannels(), FCN(seed))
    from aeon.classification import convolution_based, interval_based

    classifier_type = {
        "MiniRocket": convolution_based.MiniRocketClassifier,
        "MultiRocket-Hydra": convolution_based.MultiRocketHydraClassifier,
        "QUANT": interval_based.QUANTClassifier,
    }[name]
    return make_pipeline(PointChannels(), classifier_type(random_state=seed))


class PointChannels(TransformerMixin, BaseEstimator):
    def fit(self, x: np.ndarray, y: object = None) -> "PointChannels":
        points = self._compute_points(x)
        self.mean_, self.std_ = (
            points.mean((0, 2), keepdims=True),
            points.std((0, 2), keepdims=True),
        )
        return self

    def transform(self, x: np.ndarray) -> np.ndarray:
        return ((self._compute_points(x) - self.mean_) / self.std_).astype(np.float32)

    @staticmethod
    def _compute_points(x: np.ndarray) -> np.ndarray:
        lower, upper = x[..., 0], x[..., 1]
        return np.concatenate([lower, upper, (lower + upper) / 2, upper - lower], axis=1)


class FCN(ClassifierMixin, BaseEstimator):
    """Three 1-D convolutions and average pooling, trained on random crops."""

    STEP_COUNT, BATCH_SIZE = 1500, 32

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def fit(self, x: np.ndarray, y: np.ndarray) -> "FCN":
        torch.manual_seed(self.seed)
        self.classes_, class_indices = np.unique(y, return_inverse=True)
        layers: list[nn.Module] = []
        for input_count, output_count, kernel_size in (
            (x.shape[1], 64, 7),
            (64, 128, 5),
            (128, 64, 3),
        ):
            convolution = nn.Conv1d(input_count, output_count, kernel_size, padding="same")
            layers += [convolution, nn.BatchNorm1d(output_count), nn.ReLU()]
        head = nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(64, len(self.classes_))
        self.network_ = nn.Sequential(*layers, *head)
        optimizer = torch.optim.AdamW(self.network_.parameters(), fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=self.STEP_COUNT)
        crops = torch.from_numpy(x).unfold(2, min(x.shape[2] * 3 // 4, 64), 1)
        labels = torch.from_numpy(class_indices)
        for indices in torch.randint(len(x), (self.STEP_COUNT, self.BATCH_SIZE)):
            batch = crops[indices, :, torch.randint(crops.shape[2], indices.shape)]
            optimizer.zero_grad()
            nn.functional.cross_entropy(self.network_(batch), labels[indices]).backward()
            optimizer.step()
            schedule.step()
        self.network_.eval()
        return self

    @torch.no_grad()
    def predict(self, x: np.ndarray) -> np.ndarray:
        logits = torch.cat([self.network_(batch) for batch in torch.from_numpy(x).split(64)])
        return self.classes_[logits.argmax(1).numpy()]
