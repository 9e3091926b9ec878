"""`ivts image` with fields, cross plots and pairwise distances."""

from pathlib import Path

import numpy as np
import pytest

import ivts_gpu as iv
from ivts_gpu.cli import main

X, TRAIN = np.split(np.random.default_rng(0).normal(size=(12, 2, 10, 2)).astype(np.float32), [7])
SHORT = TRAIN[:, :, :6]


@pytest.fixture(autouse=True)
def _write_datasets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, x in {"data": X, "train": TRAIN, "short": SHORT, "one": TRAIN[:, :1]}.items():
        np.savez(name, x=x)


def run_image(options):
    # The budget holds a few windows, so that a run takes several batches.
    return main(f"image data.npz -o out.npy --memory 0.02 {options}".split())


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--kind angular", lambda: iv.gramian_angular_field(X)),
        (
            "--kind angular --method difference --fit train.npz --size 4",
            lambda: iv.gramian_angular_field(
                X, method="difference", scale=iv.fit_scale(TRAIN), size=4
            ),
        ),
        ("--kind markov --n-bins 3", lambda: iv.markov_transition_field(X, n_bins=3)),
        (
            "--kind markov --n-bins 3 --fit short.npz --dtype float16",
            lambda: iv.markov_transition_field(
                X, bins=iv.fit_bins(SHORT, n_bins=3), dtype="float16"
            ),
        ),
        (
            "--other short.npz --other-window 2 --kernel hausdorff",
            lambda: iv.recurrence_plot(X, other=SHORT[[2] * 7], kernel="hausdorff", dtype="uint8"),
        ),
        ("--kind distance --other short.npz", lambda: iv.distance_plot(X, other=SHORT[[0] * 7])),
        ("--kind pairwise --kernel K1", lambda: iv.pairwise_distance(X, kernel="K1")),
        ("--kind pairwise --other train.npz", lambda: iv.pairwise_distance(X, TRAIN)),
    ],
)
def test_image_kind_matches_its_function(options, expected):
    assert run_image(options) == 0
    np.testing.assert_allclose(np.load("out.npy"), expected(), atol=1e-6, strict=True)


def test_image_writes_a_png_for_each_bound_of_a_field():
    assert run_image("--kind angular --png pngs") == 0
    names = {path.name for path in Path("pngs").iterdir()}
    assert names == {f"{i}_{v}_{bound}.png" for i, v, bound in np.ndindex(7, 2, 2)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--kind angular --n-bins 4", "--n-bins does not apply"),
        ("--kind markov --kernel K1", "--kernel does not apply"),
        ("--kind markov --other train.npz", "--other does not apply"),
        ("--fit train.npz", "--fit does not apply"),
        ("--kind pairwise --png pngs", "--png does not apply"),
        ("--kind pairwise --other-window 0", "--other-window does not apply"),
        ("--other-window 1", "requires --other"),
        ("--other train.npz --other-window 5", "0 to 4"),
        ("--kind angular --fit one.npz", "one.npz has 1 variables"),
        ("--kind markov --fit train.npz --n-bins 0", "--n-bins must"),
        ("--kind pairwise --other short.npz", "one length"),
        ("--kind angular --fit absent.npz", "absent.npz"),
    ],
)
def test_image_rejects_invalid_options_and_writes_nothing(options, message, capsys):
    assert run_image(options) == 1
    (error,) = capsys.readouterr().err.splitlines()
    assert message in error
    assert not list(Path().glob("out.*"))
