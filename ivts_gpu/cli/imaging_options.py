"""The options of the imaging functions, for the commands that make images."""

import argparse
from typing import Any

IMAGING_OPTIONS: dict[str, dict[str, Any]] = {
    "kernel": {"nargs": "+", "metavar": "K", "help": "K1 to K5 or hausdorff; one or several"},
    "rate": {"type": float, "help": "fraction of pairs that recur (default: 0.1)"},
    "threshold": {"type": float, "help": "distance within which pairs recur, instead of a rate"},
    "neighbour_count": {"type": int, "metavar": "K", "help": "set the K nearest pairs of each row"},
    "theiler_window": {"type": int, "metavar": "W", "help": "exclude pairs under W steps apart"},
    "sharpness": {"type": float, "help": "makes the image smooth"},
    "dimension": {"type": int, "help": "intervals in a trajectory (default: 1)"},
    "time_delay": {"type": int, "help": "steps between them (default: 1)"},
    "norm": {"choices": ("euclidean", "maximum", "manhattan"), "help": "default: euclidean"},
    "size": {"type": int, "help": "average each image down to this side"},
}


def add_imaging_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("imaging")
    for name, settings in IMAGING_OPTIONS.items():
        group.add_argument(f"--{name.replace('_', '-')}", **settings)


def get_imaging_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the options that were set, as keywords."""
    return {name: value for name in IMAGING_OPTIONS if (value := getattr(args, name)) is not None}
