"""Simulating, training and predicting. The baselines use the same network on pyts's images."""

import copy
import math
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.signal import lfilter

import ivts_gpu as iv
from bench import baselines
from ivts_gpu.data.simulation import TO_BOUNDS, build_processes
from ivts_gpu.models.augmentation import sample_attention_map
from ivts_gpu.training.folds import make_full_folds
from ivts_gpu.training.step import TrainingStep
from ivts_gpu.training.training_data import TrainingData

CASES = [("DGP1", 150, 12), ("DGP1", 150, 64), ("C1", 150, 12), ("C1", 30, 64)]
RATE = 0.1


def simulate_with_scipy(scenario, per_class, length, burn_in=20):
    """Simulate each process as two scalar filters, along its AR matrix's eigenvectors."""
    rng = np.random.default_rng(0)

    def sample_process(process):
        noise = rng.standard_normal((per_class, length + burn_in + 1, 2))
        errors = noise @ np.linalg.cholesky(process.noise).T
        series = errors[:, 1:] - errors[:, :-1] @ process.ma.T
        if process.ar.any():
            roots, vectors = np.linalg.eig(process.ar)
            modes = series @ np.linalg.inv(vectors).T
            modes = [lfilter([1], [1, -root], modes[..., i]) for i, root in enumerate(roots)]
            series = (np.stack(modes, -1) @ vectors.T).real
        return (series[:, burn_in:] + process.mean) @ TO_BOUNDS.T

    return np.concatenate(
        [np.stack([*map(sample_process, row)], 1) for row in build_processes(scenario)]
    )


@pytest.mark.parametrize(("scenario", "per_class"), [("DGP2", 20), ("DGP1", 500), ("C1", 500)])
def test_simulation(compare_timings, scenario, per_class):
    def assert_moments_close(actual, expected):
        moments = [np.cov(x.reshape(-1, 4).T) for x in (actual, expected)]
        assert np.allclose(*moments, atol=0.2)

    compare_timings(
        "Simulation",
        f"{scenario}, {per_class} per class",
        lambda: iv.simulate(scenario, per_class=per_class)[0],
        {"NumPy and SciPy": partial(simulate_with_scipy, scenario, per_class, 150)},
        assert_moments_close,
        time_fill=False,
    )


def fit_model(scenario, length, batch_size):
    """Fit the paper preset under K1, whose images equal pyts's images of the centres."""
    x, y = iv.simulate(scenario, per_class=batch_size, length=length)
    model = iv.IntervalClassifier(preset="paper", kernel="K1", rate=RATE, epochs=1, random_state=0)
    return model.fit(x[::3], y[::3]), torch.tensor(x, dtype=torch.float32), torch.tensor(y)


def compute_pyts_images(network, x):
    percentage = baselines.convert_rate_to_pyts(RATE, x.shape[1], side=x.shape[2])
    images = baselines.make_pyts_baseline(x, 1, threshold="point", percentage=percentage)()
    return (torch.from_numpy(images).float()[:, None] - network.imager.mean) / network.imager.std


def iterate_attention_masks(images, maps, low, high):
    for attention in maps:
        enlarged = F.interpolate(attention[None], images.shape[2:], mode="bilinear")[0, 0]
        yield enlarged >= np.random.uniform(low, high) * enlarged.max()


def crop_sequentially(images, maps, low, high, padding):
    side, crops = images.shape[-1], []
    for image, region in zip(images, iterate_attention_masks(images, maps, low, high), strict=True):
        indices, margin = region.nonzero(), int(padding * side)
        top, left = (indices.amin(0) - margin).clamp(min=0).tolist()
        bottom, right = (indices.amax(0) + 1 + margin).tolist()
        crops.append(F.interpolate(image[None, :, top:bottom, left:right], side, mode="bilinear"))
    return torch.cat(crops)


@pytest.mark.parametrize(("scenario", "length", "batch_size"), CASES)
def test_training_step(compare_timings, scenario, length, batch_size):
    model, x, y = fit_model(scenario, length, batch_size)
    indices = torch.arange(batch_size) * (len(x) // batch_size)

    def make_step():
        data = TrainingData(
            x, y, torch.ones(len(x)), make_full_folds(len(x), 1), len(model.classes_)
        )
        return TrainingStep(copy.deepcopy(model.network_).train(), data, model.settings_, model)

    ivts_step, baseline_step = make_step(), make_step()
    wsdan, mask = baseline_step.network.wsdan, torch.ones(1, batch_size, 1, length, length)

    def run_baseline_step():
        images, labels = compute_pyts_images(baseline_step.network, x[indices]), y[indices]
        logits, features, attention = wsdan(images[None], mask)
        to_crop, to_drop = (sample_attention_map(attention[0].detach()) for _ in range(2))
        cropped = crop_sequentially(images, to_crop, 0.4, 0.6, 0.1)
        dropped = (
            images * ~torch.stack([*iterate_attention_masks(images, to_drop, 0.2, 0.5)])[:, None]
        )
        all_logits = [logits, *(wsdan(view[None], mask).logits for view in (cropped, dropped))]
        loss = sum(F.cross_entropy(scores[0], labels) for scores in all_logits) / 3
        loss = loss + wsdan.compute_centre_loss(features, labels[None]).mean()
        baseline_step.network.zero_grad()
        loss.backward()
        baseline_step.optimizers[0].step()
        return loss.detach()

    def assert_losses_close(actual, expected):
        """Allow for the random crops."""
        assert math.isclose(actual, expected[0], rel_tol=0.3)

    case = f"{scenario}, T={length}, batch {batch_size}"
    alternatives = {"pyts and a loop": run_baseline_step}
    run_step = partial(ivts_step, indices[None], ivts_step.learning_rate)
    compare_timings(
        "Training step", case, run_step, alternatives, assert_losses_close, time_fill=False
    )


@pytest.mark.parametrize(("scenario", "length", "batch_size"), [CASES[1], *CASES[2:]])
def test_prediction(compare_timings, scenario, length, batch_size):
    model, x, _ = fit_model(scenario, length, batch_size)
    wsdan = model.network_.wsdan

    @torch.no_grad()
    def predict_with_baseline(series):
        images = compute_pyts_images(model.network_, series)
        mask = torch.ones_like(images)[None]
        logits, _, attention = wsdan(images[None], mask)
        cropped = crop_sequentially(images, attention[0].mean(1, keepdim=True), 0.1, 0.1, 0.05)
        return (logits.softmax(2) + wsdan(cropped[None], mask).logits.softmax(2))[0] / 2

    def assert_probabilities_close(actual, expected):
        """Allow for the baseline's integer crop boxes."""
        assert np.abs(actual.numpy() - expected).mean() < 0.05

    compare_timings(
        "Prediction",
        f"{scenario}, T={length}, n={len(x)}",
        partial(model.predict_proba, x),
        {"pyts and a loop": lambda: torch.cat([*map(predict_with_baseline, x.split(32))])},
        assert_probabilities_close,
        time_fill=False,
    )
