"""The report's Markdown tables: the measured, the published and the Bayes accuracy."""

from collections.abc import Iterator, Sequence
from typing import Any

from scipy.stats import binom

from ivts_gpu.experiments.bayes import INTERVALS
from ivts_gpu.experiments.cache import ResultKey, Results
from ivts_gpu.experiments.paper import PAPER_ACCURACIES, STATIONS, TEST_PER_CLASS
from ivts_gpu.experiments.tasks import POINTS, Task
from ivts_gpu.utils.markdown import escape_markdown, format_table

# These kernels' distances depend on one point of each interval.
_POINT_BY_KERNEL = {"K1": "centre", "K2": "range"}


def get_bayes_scores(results: Results, key: ResultKey) -> dict[str, Any] | None:
    """Return the scores of the Bayes classifier that has the input of the method at `key`."""
    table, task, row = key
    representation = table if table in POINTS else _POINT_BY_KERNEL.get(row.split()[0], INTERVALS)
    return results.get(("ceilings", task, representation))


def format_bayes_table(results: Results, tasks: Sequence[Task]) -> str:
    rows = [
        [row, *(_format_accuracy(results["ceilings", task.name, row], 2) for task in tasks)]
        for row in _get_row_names(results, "ceilings")
    ]
    return format_table(["From", *(escape_markdown(task.name) for task in tasks)], rows)


def format_image_table(results: Results, tasks: Sequence[Task]) -> str:
    rows = [
        [row, *_format_comparison(results, "images", tasks, row)]
        for row in _get_row_names(results, "images")
    ]
    return format_table(["Method", *_format_comparison_header(tasks)], rows)


def format_point_table(results: Results, tasks: Sequence[Task]) -> str:
    rows = [
        [point, family, *_format_comparison(results, point, tasks, family)]
        for point in POINTS
        for family in _get_row_names(results, point)
    ]
    return format_table(["Point", "Family", *_format_comparison_header(tasks)], rows)


def format_pixel_table(results: Results, tasks: Sequence[Task]) -> str:
    format_fractions = "{set:.2%} ({blank:.0%})".format_map
    rows = [
        [row, *(format_fractions(results["pixels", task.name, row]) for task in tasks)]
        for row in _get_row_names(results, "pixels")
    ]
    return format_table(["Images", *(escape_markdown(task.name) for task in tasks)], rows)


def format_station_table() -> str:
    """Return the paper's maximum accuracy for each kind of method on its weather stations."""
    prefixes = {"K1 to K5": "K", "adaptive": "adaptive", "point series": ""}

    def format_maximum(station: str, prefix: str) -> str:
        maximum = max(
            accuracy
            for (table, task, row), accuracy in PAPER_ACCURACIES.items()
            if task == station and (table == "images") == bool(prefix) and row.startswith(prefix)
        )
        return f"{maximum:.2f}"

    rows = [[name, *(format_maximum(name, p) for p in prefixes.values())] for name in STATIONS]
    return format_table(["The paper's stations", *prefixes], rows)


def _get_row_names(results: Results, table: str) -> list[str]:
    return list(dict.fromkeys(key[2] for key in results if key[0] == table))


def _format_comparison_header(tasks: Sequence[Task]) -> Iterator[str]:
    for task in tasks:
        yield from [escape_markdown(task.name), *["paper", "ceiling"] * task.is_simulated]


def _format_comparison(
    results: Results, table: str, tasks: Sequence[Task], row: str
) -> Iterator[str]:
    for task in tasks:
        key = table, task.name, row
        yield _format_accuracy(results[key]) if key in results else "not run"
        if bayes_scores := get_bayes_scores(results, key):
            yield _format_paper_accuracy(PAPER_ACCURACIES.get(key), bayes_scores)
            yield f"{100 * bayes_scores['accuracy']:.1f}"


def _format_accuracy(scores: dict[str, Any], digit_count: int = 1) -> str:
    fractions = scores["accuracy"], *scores["accuracy_interval"]
    return "{} ({}–{})".format(*(f"{100 * value:.{digit_count}f}" for value in fractions))


def _format_paper_accuracy(accuracy: float | None, bayes_scores: dict[str, Any]) -> str:
    """Append a dagger if the Bayes classifier reaches `accuracy` on under 2.5% of test sets."""
    if accuracy is None:
        return ""
    trial_count = TEST_PER_CLASS * len(bayes_scores["classes"])
    upper_quantile = 100 * binom.ppf(0.975, trial_count, bayes_scores["accuracy"]) / trial_count
    return f"{accuracy:.2f}{' †' * int(accuracy > upper_quantile)}"
