"""The recency view."""

import numpy as np
import pytest
import torch

from ivts_gpu import Dataset, IntervalClassifier
from ivts_gpu.models.recency import RecencyView


def test_recency_means_cover_the_last_valid_steps_of_each_variable():
    x = torch.rand(1, 2, 12, 2, generator=torch.Generator().manual_seed(0))
    x[:, :, 9:] = x[:, 0, 7, 1] = torch.nan
    view = RecencyView(2, 2, step_count=5)
    channels = view.channels(x)[0].T
    steps = [[8, 6, 5, 4, 3], [8, 7, 6, 5, 4]] * 2
    expected = [channels[c, steps[c][:count]].mean() for c in range(4) for count in (1, 2, 4, 5)]
    torch.testing.assert_close(view.compute_means(x)[0], torch.stack(expected))


@pytest.mark.parametrize("edges", [[0], [-0.5, 0.5]])
def test_forecast_learns_from_the_last_step(edges, make_small_classifier, tmp_path):
    x = np.random.default_rng(0).normal(size=(600, 20, 1)) + np.array([0, 1])
    y, start = np.digitize(x[:, -1, 0], edges), 30 * np.arange(600)
    y[:3] = 9  # a class that the training series of one fold lack
    data = Dataset(x, y, start, start + 19, label_time=start + 20)
    make_small_classifier(members=4, filters=0, epochs=1).fit(data[:400]).save(tmp_path / "model")
    model = IntervalClassifier.load(tmp_path / "model")
    assert min(model.held_out_accuracy_, model.score(data[400:])) > 0.9
