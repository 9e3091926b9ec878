"""The report: a Markdown page with its figures, and every accuracy as CSV."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ivts_gpu import __version__
from ivts_gpu.data.predictions import format_spreadsheet_csv
from ivts_gpu.experiments import tables
from ivts_gpu.experiments.baselines import build_baselines
from ivts_gpu.experiments.cache import Results
from ivts_gpu.experiments.config import ExperimentConfig
from ivts_gpu.experiments.figures import plot_figure_2, plot_risk
from ivts_gpu.experiments.networks import RATE, SMALL_WSDAN
from ivts_gpu.experiments.paper import PAPER_ACCURACIES
from ivts_gpu.experiments.risk import compute_bound_terms
from ivts_gpu.experiments.tasks import Task
from ivts_gpu.plots.figure import save_figure
from ivts_gpu.utils.files import atomic_write
from ivts_gpu.utils.markdown import escape_markdown, format_table

LEGEND = """Accuracies are in percent, from one run, with a 95% interval for the test set's size.
"Paper" is the figure that arXiv 2504.04667 prints; for a family, that of its best member.
"Ceiling" is the exact likelihood's accuracy on what the method sees: K1 sees only the centre, and
K2 only the range. † marks a printed figure that the best possible classifier would reach on fewer
than 2.5% of test sets of the paper's size."""
PIXEL_NOTE = f"""The fraction of pixels off the diagonal that are set in the training images and, in
brackets, of images with none. "By rate" takes thresholds from each series, for a rate of {RATE}."""
STATION_NOTE = """These datasets replace the paper's weather stations, so the accuracies are not
comparable with its best, which follow. B, H, S and T are Beijing, Harbin, Sanya and Taiyuan."""
BOUND_NOTE = """As printed, the second term of Theorem 3.2 does not shrink with n. Through
Theorem 3.1 it gives 32(c_A·c_Z + c_B), 16 times what Lemma 3.1 allows the excess risk at any n."""


def write_report(
    results: Results, tasks: Sequence[Task], config: ExperimentConfig, directory: Path
) -> Path:
    """Write the page, its figures and results.csv into `directory`; return the page's path."""
    save_figure(plot_figure_2(config.seed), directory / "figure-2.png")
    (directory / "excess-risk.png").unlink(missing_ok=True)  # from an earlier run
    blocks = [f"# The paper's experiments, by ivts-gpu {__version__}", LEGEND]
    for title, first, *rest in _format_sections(results, tasks, config):
        blocks += [f"## {title}", first, *rest] if first else []
    for (table, task, row), result in results.items():
        if table == "risk":
            save_figure(plot_risk(result), directory / "excess-risk.png")
            blocks += _format_risk_section(result, f"{task}, {row}")
    texts = {
        "results.csv": format_spreadsheet_csv(_tabulate_accuracies(results)),
        "report.md": "\n\n".join(filter(None, blocks)) + "\n",
    }
    for name, text in texts.items():
        with atomic_write(directory / name) as file:
            file.write(text.encode())
    return directory / "report.md"


def _format_sections(
    results: Results, tasks: Sequence[Task], config: ExperimentConfig
) -> Iterator[Sequence[str]]:
    """Yield each section's title and blocks. The first block is empty if it was not run."""
    yield "Settings", *_format_settings(results, tasks, config)
    simulations = [task for task in tasks if task.is_simulated]
    yield "Ceilings", tables.format_bayes_table(results, simulations)
    groups = {
        ("Table 1", "Table 2"): [task for task in simulations if task.train.x.shape[1] == 1],
        ("Table 3", "Table 4"): [task for task in simulations if task.train.x.shape[1] > 1],
        ("Tables 5, 7 and 9", "Tables 6 and 8"): [task for task in tasks if not task.is_simulated],
    }
    for (images, points), group in groups.items():
        if group:
            note = [] if group[0].is_simulated else [STATION_NOTE, tables.format_station_table()]
            yield f"{images}: images", tables.format_image_table(results, group), *note
            yield f"{points}: point series", tables.format_point_table(results, group)
    yield "Pixels set", tables.format_pixel_table(results, tasks), PIXEL_NOTE
    yield "Figure 2", "![DGP1 at π/18, by correlation and kernel](figure-2.png)"


def _format_settings(
    results: Results, tasks: Sequence[Task], config: ExperimentConfig
) -> Iterator[str]:
    minutes = sum(result["seconds"] for result in results.values()) / 60
    duration = f"The {len(results)} experiments took {minutes:.1f} CPU minutes."
    yield f"{_format_keywords(asdict(config))}. {duration}"
    changes = "" if config.full_size else f", with {_format_keywords(SMALL_WSDAN)}"
    yield f"K1 to K5 and the adaptive baseline use the presets `paper` and `adaptive`{changes}."
    rows = list(map(_format_task_row, tasks))
    yield format_table(["Task", "Training", "Test", "Classes", "Variables", "Steps"], rows)
    for task, (name, *_) in zip(tasks, rows, strict=True):
        if task.has_missing_values:
            yield f"The dataset {name} has missing values, which point classifiers reject."
    header = ["Family", "Classifier", "From", f"On {escape_markdown(tasks[0].name)}"]
    baselines = build_baselines(len(tasks[0].train), config.peer_effort, config.seed)
    rows = [
        [family, baseline.name, baseline.library, _format_keywords(baseline.settings)]
        for family, baseline in baselines.items()
        if any(key[2] == family for key in results)
    ]
    yield format_table(header, rows)


def _format_task_row(task: Task) -> list[str]:
    counts = len(task.train), len(task.test), len(np.unique(task.train.labels))
    return [escape_markdown(task.name), *map(str, counts + task.train.x.shape[1:3])]


def _format_keywords(values: dict[str, Any]) -> str:
    return ", ".join(f"`{name}={value}`" for name, value in values.items())


def _format_risk_section(result: dict[str, Any], source: str) -> list[str]:
    decaying_term, constant_term = compute_bound_terms(result)
    rows = [
        [f"{n:,}", f"{np.mean(excess):.3g}", f"{term:,.0f}", f"{constant_term:,.0f}"]
        for n, excess, term in zip(result["sizes"], result["excess"], decaying_term, strict=True)
    ]
    constants = ", ".join(f"{name} = {result[name]:.3g}" for name in ("c_A", "c_B", "c_Z"))
    return [
        "## Section 3: excess risk",
        f"The hinge max loss on WS-DAN's {result['features']} features of {source}. The minimum "
        f"risk is {result['least_risk']:.3f}, and the constants are {constants}.",
        format_table(["n", "Measured excess", "Bound's first term", "Second term"], rows),
        BOUND_NOTE,
        "![Excess risk and its bound](excess-risk.png)",
    ]


def _tabulate_accuracies(results: Results) -> pd.DataFrame:
    """Return a row for each accuracy, in percent."""
    rows = []
    for key, scores in results.items():
        if "accuracy" in scores:
            pixels = results.get(("pixels", *key[1:]), {})
            bayes_scores = None if key[0] == "ceilings" else tables.get_bayes_scores(results, key)
            fractions = {
                "accuracy": scores["accuracy"],
                **dict(zip(("low", "high"), scores["accuracy_interval"], strict=True)),
                "ceiling": bayes_scores["accuracy"] if bayes_scores else np.nan,
                "pixels_set": pixels.get("set", np.nan),
                "blank_images": pixels.get("blank", np.nan),
            }
            rows.append(
                dict(zip(("table", "task", "row"), key, strict=True))
                | {name: 100 * fraction for name, fraction in fractions.items()}
                | {"paper": PAPER_ACCURACIES.get(key, np.nan), "seconds": scores["seconds"]}
            )
    return pd.DataFrame(rows)
