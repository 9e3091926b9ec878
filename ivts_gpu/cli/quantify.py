"""Write the recurrence quantification measures of each window of a dataset as CSV.

examples:
  ivts quantify weather.npz -o measures.csv --dimension 3 --rate 0.05
  ivts quantify record.npz -o measures.csv --threshold 0.5 1 2 --window 500 --stride 50
"""

import argparse
from typing import TYPE_CHECKING, Any

from ivts_gpu.cli.csv_output import write_table
from ivts_gpu.cli.imaging_options import IMAGING_OPTIONS
from ivts_gpu.cli.outputs import check_outputs

if TYPE_CHECKING:
    import pandas as pd

    from ivts_gpu.data.dataset import Dataset

# The keywords of `recurrence_quantification`. Several values of one option give a row each.
_OPTIONS: dict[str, dict[str, Any]] = {
    "kernel": IMAGING_OPTIONS["kernel"],
    **{name: IMAGING_OPTIONS[name] | {"nargs": "+"} for name in ("rate", "threshold")},
    **{
        name: IMAGING_OPTIONS[name]
        for name in ("dimension", "time_delay", "norm", "theiler_window")
    },
    "min_diagonal_length": {"type": int, "metavar": "L", "help": "default: 2"},
    "min_vertical_length": {"type": int, "metavar": "L", "help": "default: 2"},
    "window": {"type": int, "help": "measure sliding windows of this many steps"},
    "stride": {"type": int, "help": "steps between their starts (default: --window)"},
}


def configure_parser(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA.npz")
    add("-o", "--output", metavar="FILE.csv", help="default: standard output")
    add("--separate", action="store_true", help="a row for each variable, not for the joint plot")
    add("--device", default="auto", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    for name, settings in _OPTIONS.items():
        add(f"--{name.replace('_', '-')}", **settings)


def run(args: argparse.Namespace) -> None:
    from ivts_gpu.data.dataset import Dataset
    from ivts_gpu.ops.array_interop import convert_to_batch
    from ivts_gpu.quantification.recurrence import recurrence_quantification
    from ivts_gpu.utils.devices import choose_device

    check_outputs([(args.output, "measure table")], [args.data])
    data = Dataset.load(args.data)
    if not len(data):
        raise ValueError(f"{args.data} has no windows")
    options = {name: value for name in _OPTIONS if (value := getattr(args, name)) is not None}
    if args.threshold and args.rate:
        raise ValueError("--threshold and --rate each set the thresholds; use only one")
    options["sweep"] = options.pop("threshold", None)
    x = convert_to_batch(data.x).to(choose_device(args.device))
    measures = recurrence_quantification(x, joint=not args.separate, progress=True, **options)

    table = _label_rows(measures.to_dataframe(), data, args)
    write_table(table, args.output, "rows")


def _label_rows(
    measures: "pd.DataFrame", data: "Dataset", args: argparse.Namespace
) -> "pd.DataFrame":
    """Replace the index of `measures` by columns that identify each row in the user's terms."""
    import numpy as np
    import pandas as pd

    indices = {name: measures.index.get_level_values(name) for name in measures.index.names}
    columns = {"sample": indices["sample"]}
    for name, values in {"start": data.start, "series": data.series, "label": data.y}.items():
        if values is not None:
            columns[name] = values[indices["sample"]]
    if args.window:
        columns["window_start"] = indices["window_start"]
    for name in ("kernel", "rate", "threshold"):
        if len(channels := getattr(args, name) or ()) > 1:
            columns[name] = np.array(channels)[indices["channel"]]
    if args.separate:
        names = np.arange(data.x.shape[1]) if data.variables is None else data.variables
        columns["variable"] = names[indices["variable"]]
    return pd.concat([pd.DataFrame(columns), measures.reset_index(drop=True)], axis=1)
