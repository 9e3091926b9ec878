"""The experiments of the paper's tables, ordered from the fastest kind to the slowest."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

from ivts_gpu.experiments.baselines import build_baselines, score_baseline
from ivts_gpu.experiments.bayes import INTERVALS, score_bayes_classifier
from ivts_gpu.experiments.cache import Experiment
from ivts_gpu.experiments.config import ExperimentConfig
from ivts_gpu.experiments.networks import (
    IMAGE_METHODS,
    build_network_settings,
    measure_pixel_fractions,
    score_network,
)
from ivts_gpu.experiments.risk import measure_excess_risk
from ivts_gpu.experiments.tasks import POINTS, Task
from ivts_gpu.training.presets import PRESETS


def build_experiment_grid(
    tasks: Sequence[Task], methods: Collection[str], config: ExperimentConfig, device: str
) -> Iterator[Experiment]:
    """Yield the experiments of `methods` on `tasks`, whose names must be unique."""
    names = [task.name for task in tasks]
    if duplicates := {name for name in names if names.count(name) > 1}:
        raise ValueError(f"two tasks are named {duplicates.pop()!r}; rename or omit a file")
    simulations = [task for task in tasks if task.is_simulated]
    image_methods = {row: method for row, method in IMAGE_METHODS.items() if method.name in methods}

    for task, representation in product(simulations, (INTERVALS, *POINTS)):
        params: dict[str, Any] = {"scenario": task.name, "seen": representation}
        params |= {"per_class": config.ceiling_per_class, "seed": config.seed + 1}
        run = partial(score_bayes_classifier, *params.values())
        yield Experiment(("ceilings", task.name, representation), params, run)

    for task, (row, method) in product(tasks, image_methods.items()):
        if method.preset == "paper":
            run = partial(measure_pixel_fractions, method.imaging, task)
            yield Experiment(
                ("pixels", task.name, row), method.imaging | {"data": task.digest}, run
            )

    for task in tasks:
        baselines = build_baselines(len(task.train), config.peer_effort, config.seed)
        for point, (family, baseline) in product(POINTS, baselines.items()):
            if family in methods and not task.has_missing_values:
                params = {"library": baseline.library, "point": point, "data": task.digest}
                run = partial(score_baseline, baseline, task, point)
                yield Experiment((point, task.name, family), baseline._asdict() | params, run)

    for task, (row, method) in product(tasks, image_methods.items()):
        settings = build_network_settings(method, config, task.is_simulated)
        run = partial(score_network, settings, task, device)
        yield Experiment(("images", task.name, row), _get_network_params(settings, task), run)

    if "risk" in methods and simulations:
        task, row = simulations[0], "K5 at π/18"
        settings = build_network_settings(IMAGE_METHODS[row], config, is_simulated=True)
        params = _get_network_params(settings, task) | {"pool": config.risk_pool}
        run = partial(measure_excess_risk, settings, task, config.risk_pool, device)
        yield Experiment(("risk", task.name, row), params, run)


def _get_network_params(settings: dict[str, Any], task: Task) -> dict[str, Any]:
    return PRESETS[settings["preset"]] | settings | {"data": task.digest}
