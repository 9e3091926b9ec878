"""The classification tasks: the paper's simulations, and users' datasets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split

from ivts_gpu.data.dataset import Dataset
from ivts_gpu.data.labels import format_labels
from ivts_gpu.data.simulation import TO_BOUNDS, simulate
from ivts_gpu.data.split import split_by_time

TEST_FRACTION = 0.2
# The paper's representative points, as weights on (lower, upper).
POINTS = dict(
    zip(
        ("centre", "range", "lower", "upper"),
        (*np.linalg.inv(TO_BOUNDS), *np.eye(2)),
        strict=True,
    )
)


@dataclass
class Task:
    name: str
    train: Dataset
    test: Dataset
    is_simulated: bool = False

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the training and test arrays."""
        checksum = sha256()
        for part in (self.train, self.test):
            for name, array in vars(part).items():
                if isinstance(array, np.ndarray):
                    checksum.update(f"{name}{array.dtype}{array.shape}".encode() + array.tobytes())
        return checksum.hexdigest()

    @cached_property
    def has_missing_values(self) -> bool:
        return not (np.isfinite(self.train.x).all() and np.isfinite(self.test.x).all())


def simulate_task(scenario: str, per_class: int, seed: int) -> Task:
    """Simulate `scenario`, and split it at random as in the paper."""
    data = Dataset(*simulate(scenario, per_class=per_class, seed=seed))
    train, test = train_test_split(np.arange(len(data)), test_size=TEST_FRACTION, random_state=seed)
    return Task(scenario, data[train], data[test], is_simulated=True)


def load_task(paths: Sequence[str]) -> Task:
    """Load a training and a test file, or one file whose latest windows are held out."""
    if len(paths) > 2:
        raise ValueError(f"`data` takes one file or two, got {len(paths)}; repeat it for each set")
    parts = [Dataset.load(path) for path in paths]
    for path, part in zip(paths, parts, strict=True):
        if part.y is None or not len(part):
            raise ValueError(f"{path} has no labelled windows; prepare it with labels")
    train, test = parts if len(parts) == 2 else split_by_time(parts[0], TEST_FRACTION)
    _validate_split(train, test, " and ".join(paths))
    return Task(Path(paths[0]).stem.removesuffix("_train"), train, test)


def _validate_split(train: Dataset, test: Dataset, files: str) -> None:
    if train.x.shape[1:] != test.x.shape[1:]:
        raise ValueError(f"{files}: the shapes {train.x.shape[1:]} and {test.x.shape[1:]} differ")
    has_names = train.variables is not None and test.variables is not None
    if has_names and not np.array_equal(train.variables, test.variables):  # type: ignore[arg-type]
        raise ValueError(f"{files}: the variables {train.variables} and {test.variables} differ")
    train_windows = {window.tobytes() for window in train.x}
    if all(window.tobytes() in train_windows for window in test.x):
        raise ValueError(f"{files}: every test window is a training window; see `ivts split`")
    classes = set(format_labels(train.labels))
    if len(classes) < 2 or classes.isdisjoint(format_labels(test.labels)):
        raise ValueError(
            f"{files}: training needs at least two classes, and the test set one of them"
        )
