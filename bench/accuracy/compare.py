"""The classifier and its baselines on test data: python -m bench.accuracy.compare DIRECTORY..."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bench.accuracy import runs
from bench.accuracy.baselines import BASELINES, build_baseline
from bench.accuracy.tasks import Task, find_tasks
from ivts_gpu.cli.reproduce import SCENARIOS
from ivts_gpu.data.ceiling import optimal_predict
from ivts_gpu.training.classifier import IntervalClassifier

PRESETS = {"ivts": "default", "ivts fast": "fast"}
METHODS = [*PRESETS, *BASELINES]


def run_method(task: Task, method: str, seed: int) -> dict[str, float]:
    def build_model(**options: Any) -> Any:
        if method in PRESETS:
            return IntervalClassifier(preset=PRESETS[method], random_state=seed, **options)
        return build_baseline(method, seed)

    train, test = task.load_test_split()
    # Untimed, to import torch's optimizers and compile aeon's loops.
    if method != "FCN":
        build_model(epochs=1).fit(train.x[:10], np.arange(10) % 2)
    return runs.measure_fit(build_model(), (train, test))


def format_mean_and_std(values: pd.Series, digits: int) -> str:
    std = f" ± {values.std():.{digits}f}" if len(values) > 1 else ""
    return f"{values.mean():.{digits}f}{std}"


def pivot_results(rows: pd.DataFrame, column: str, aggregate: Any = "mean") -> pd.DataFrame:
    table = rows.groupby(["method", "task"])[column].agg(aggregate).unstack()
    return table.reindex(METHODS).dropna(how="all")


def print_report(family: str, rows: pd.DataFrame) -> None:
    is_simulated = rows.task.isin(SCENARIOS).all()
    table = pivot_results(rows, "accuracy", partial(format_mean_and_std, digits=1 + is_simulated))
    if is_simulated:
        for name in table:
            test = Task(name).load_test_split()[1]
            bayes_accuracy = 100 * np.mean(optimal_predict(name, test.x) == test.y)
            table.loc["ceiling", name] = f"{bayes_accuracy:.2f}"
    else:
        table["Mean"] = pivot_results(rows, "accuracy").mean(axis=1, skipna=False)
    print(f"\n## {family}")
    runs.print_table("Accuracy, %", table)
    runs.print_table("Fit, s", pivot_results(rows[rows.seed == 0], "fit_seconds"))
    if "calibration_error" in rows:
        runs.print_table("Calibration error, %", pivot_results(rows, "calibration_error"))


if __name__ == "__main__":
    args = runs.build_parser(__doc__, "accuracy.csv").parse_args()
    tasks = [*find_tasks(args.directories), *map(Task, SCENARIOS)]
    for family, rows in runs.complete_runs(args, tasks, METHODS, run_method).groupby("family"):
        print_report(family, rows)
