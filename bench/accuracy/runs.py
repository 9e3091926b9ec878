"""Measurement of one fit, and a results file from which an interrupted benchmark resumes."""

import argparse
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.accuracy.tasks import Split, Task
from ivts_gpu.training.calibration import compute_calibration_error
from ivts_gpu.training.classifier import IntervalClassifier
from ivts_gpu.utils.files import atomic_write
from ivts_gpu.utils.markdown import format_table

KEY_COLUMNS = ["task", "method", "seed"]
PREDICTION_CHUNK_SIZE = 500  # the ROCKETs' features of a complete test set take gigabytes


def build_parser(description: str | None, file_name: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "directories",
        nargs="+",
        type=Path,
        help="each has a family of NAME_train.npz and NAME_test.npz",
    )
    parser.add_argument("--tasks", nargs="+", help="run only these")
    parser.add_argument("--methods", nargs="+", help="run only these")
    parser.add_argument("--seeds", type=int, default=3, help="0 only prints the results")
    parser.add_argument(
        "--results",
        type=Path,
        default=Path(__file__).parents[1] / "results" / file_name,
        help="runs that this file holds are not repeated (default: %(default)s)",
    )
    return parser


def measure_fit(model: Any, split: Split) -> dict[str, float]:
    """Return accuracy and calibration error in percent, and the fit's CPU time on all threads."""
    train, test = split
    start = time.process_time()
    model.fit(train.x, train.y)
    result = {"fit_seconds": time.process_time() - start}
    if isinstance(model, IntervalClassifier):
        probabilities = model.predict_proba(test.x)
        predicted = model.classes_[probabilities.argmax(1)]
        class_indices = np.searchsorted(model.classes_, test.labels)
        result["calibration_error"] = 100 * compute_calibration_error(probabilities, class_indices)
    else:
        parts = np.array_split(test.x, -(-len(test) // PREDICTION_CHUNK_SIZE))
        predicted = np.concatenate([model.predict(part) for part in parts])
    return {"accuracy": 100 * np.mean(predicted == test.y)} | result


def complete_runs(
    args: argparse.Namespace,
    tasks: list[Task],
    methods: list[str],
    run: Callable[[Task, str, int], dict[str, float]],
) -> pd.DataFrame:
    """Execute the runs that the results file lacks; return its rows of `tasks`, with a family."""
    rows = pd.read_csv(args.results).to_dict("records") if args.results.exists() else []
    finished = {tuple(row[name] for name in KEY_COLUMNS) for row in rows}
    selected_tasks = [task for task in tasks if not args.tasks or task.name in args.tasks]
    for seed, task, method in product(range(args.seeds), selected_tasks, args.methods or methods):
        if (task.name, method, seed) not in finished:
            result = run(task, method, seed)
            print(f"{task.name}, {method}, seed {seed}: {result['accuracy']:.2f}%", flush=True)
            rows.append({"task": task.name, "method": method, "seed": seed} | result)
            with atomic_write(args.results) as file:
                pd.DataFrame(rows).sort_values(KEY_COLUMNS).round(3).to_csv(file, index=False)
    families = pd.DataFrame({"task": task.name, "family": task.family} for task in tasks)
    return pd.DataFrame(rows).merge(families)


def print_table(title: str, table: pd.DataFrame) -> None:
    """Print `table` as Markdown."""
    cells = table.map(lambda v: "" if pd.isna(v) else v if isinstance(v, str) else f"{v:.1f}")
    print("", format_table([title, *table.columns], cells.itertuples()), sep="\n")
