"""The data of the accuracy benchmark: the paper's simulations, and directories of tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ivts_gpu.data.dataset import Dataset
from ivts_gpu.data.simulation import build_processes, simulate

FOLD_COUNT = 3

Split = tuple[Dataset, Dataset]


@dataclass
class Task:
    name: str
    directory: Path | None = None  # None for a simulation

    @property
    def family(self) -> str:
        return self.directory.name if self.directory else "simulations"

    def load_test_split(self) -> Split:
        """Return the reported split. A simulation has 2,000 training and 5,000 test series."""
        if self.directory is None:
            return self._simulate(2000, seed=0), self._simulate(5000, seed=1)
        return self._load("train"), self._load("test")

    def load_validation_split(self, fold: int) -> Split:
        """Return a split for choosing settings: a consecutive third of each training class."""
        if self.directory is None:
            return self._simulate(2000, 100 + 2 * fold), self._simulate(5000, 101 + 2 * fold)
        data = self._load("train")
        holdout_mask = np.zeros(len(data), bool)
        for label in np.unique(data.labels):
            blocks = np.array_split(np.flatnonzero(data.labels == label), FOLD_COUNT)
            holdout_mask[blocks[fold % FOLD_COUNT]] = True
        return data[~holdout_mask], data[holdout_mask]

    def _load(self, part: str) -> Dataset:
        return Dataset.load(f"{self.directory}/{self.name}_{part}.npz")

    def _simulate(self, sample_count: int, seed: int) -> Dataset:
        per_class = -(-sample_count // len(build_processes(self.name)))
        return Dataset(*simulate(self.name, per_class=per_class, seed=seed))


def find_tasks(directories: Sequence[Path]) -> list[Task]:
    return [
        Task(path.name.removesuffix("_train.npz"), directory)
        for directory in directories
        for path in sorted(directory.glob("*_train.npz"))
    ]
