"""Run the paper's experiments, and report them beside its accuracies and the Bayes accuracies.

An interrupted run resumes when it is repeated. The classifiers of point series need
`pip install '.[reproduce]'` in the project's directory.

examples:
  ivts reproduce -o report --quick
  ivts reproduce -o report --data weather.npz --data sites_train.npz sites_test.npz
  ivts reproduce -o report --scenarios DGP1 --methods K4 K5 --full-size --epochs 20
"""

import argparse
import sys
from pathlib import Path
from typing import Any

from ivts_gpu.cli.device_option import add_device_option

SCENARIOS = ("DGP1", "DGP2", "DGP3", "C1", "C2")
FAMILIES = ("distance", "dictionary", "shapelet", "ensemble", "deep")
METHODS = ("K1", "K2", "K3", "K4", "K5", "adaptive", "default", *FAMILIES, "risk")
_CONFIG_OPTIONS: dict[str, dict[str, Any]] = {
    "seed": {"type": int, "help": "(default: 0)"},
    "per_class": {"type": int, "help": "simulated series in a class (default: 500)"},
    "backbone": {"help": "of WS-DAN: convnet (default), or the name of a timm model"},
    "full_size": {
        "action": "store_true",
        "default": None,
        "help": "the paper preset's width, attention maps and optimiser",
    },
    "epochs": {"type": int, "help": "of WS-DAN on the simulations (default: 3)"},
    "data_epochs": {"type": int, "help": "of WS-DAN on --data (default: 30)"},
    "peer_effort": {"type": float, "help": "multiplies shapelets, trees and updates (default: 1)"},
}


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, metavar="DIR")
    parser.add_argument("--quick", action="store_true", help="small sizes, as a smoke test")
    parser.add_argument(
        "--data",
        nargs="+",
        action="append",
        default=[],
        metavar=("DATA.npz", "TEST.npz"),
        help="a prepared dataset, split by time unless a test file follows; may be repeated",
    )
    for name, choices, nargs in (("scenarios", SCENARIOS, "*"), ("methods", METHODS, "+")):
        help_text = f"only these, of {', '.join(choices)}"
        parser.add_argument(
            f"--{name}", nargs=nargs, choices=choices, metavar="NAME", help=help_text
        )
    add_device_option(parser)
    parser.add_argument("--quiet", action="store_true", help="show no progress bar")
    group = parser.add_argument_group("sizes")
    for name, options in _CONFIG_OPTIONS.items():
        group.add_argument(f"--{name.replace('_', '-')}", **options)


def run(args: argparse.Namespace) -> None:
    from tqdm.auto import tqdm

    from ivts_gpu.experiments.cache import ResultCache
    from ivts_gpu.experiments.config import QUICK_SETTINGS, ExperimentConfig
    from ivts_gpu.experiments.grid import build_experiment_grid
    from ivts_gpu.experiments.report import write_report
    from ivts_gpu.experiments.tasks import load_task, simulate_task
    from ivts_gpu.models.backbones import build_backbone
    from ivts_gpu.utils.devices import choose_device

    settings = {
        name: value for name in _CONFIG_OPTIONS if (value := getattr(args, name)) is not None
    }
    config = ExperimentConfig(**(QUICK_SETTINGS if args.quick else {}) | settings)
    # Networks train last, so an invalid device or backbone would otherwise fail minutes later.
    choose_device(args.device)
    build_backbone(config.backbone, [[0]], width=2, pretrained=False)

    scenarios = [name for name in SCENARIOS if args.scenarios is None or name in args.scenarios]
    tasks = [simulate_task(name, config.per_class, config.seed) for name in scenarios]
    tasks += map(load_task, args.data)
    grid = list(build_experiment_grid(tasks, _select_methods(args.methods), config, args.device))
    if not grid:
        raise ValueError("there is nothing to run; name a scenario, or a method that fits --data")

    cache, results = ResultCache(Path(args.output)), {}
    with tqdm(grid, unit=" experiments", disable=args.quiet) as progress:
        for experiment in progress:
            progress.set_postfix_str(", ".join(experiment.key))
            results[experiment.key] = cache.load_or_run(experiment)
    print(f"wrote {write_report(results, tasks, config, Path(args.output))}")


def _select_methods(requested_methods: list[str] | None) -> set[str]:
    from ivts_gpu.experiments.baselines import INSTALL_HINT, are_libraries_installed

    methods = set(requested_methods or METHODS)
    if are_libraries_installed() or methods.isdisjoint(FAMILIES):
        return methods
    if requested_methods:
        raise ValueError(f"the classifiers of point series need {INSTALL_HINT}")
    print(f"warning: Tables 2, 4, 6 and 8 are omitted; {INSTALL_HINT}", file=sys.stderr)
    return methods.difference(FAMILIES)
