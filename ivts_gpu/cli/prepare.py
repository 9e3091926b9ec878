"""Turn tables of readings or bounds into a dataset of windows.

Reads CSV, TSV, Excel, Parquet and .ts files, also compressed. In a table without a header, COL is
an index from 0.

examples:
  ivts prepare Oslo.csv Rome.csv --values TEMP --period 1D --window 30 -o weather.npz
  ivts prepare prices.csv --lower Low --upper High --label Ticker --transform relative -o prices.npz
  ivts prepare AAA.csv BBB.csv --lower Low --upper High --transform relative --stride 2 \\
      --target Close --horizon 5 --target-change --bins 0 -o forecast.npz
"""

import argparse

from ivts_gpu.cli.flags import convert_keywords_to_flags
from ivts_gpu.cli.outputs import check_outputs
from ivts_gpu.cli.reading_options import add_reading_options, get_preparation_options
from ivts_gpu.preparation.options import (
    CHOICES,
    DEFAULT_HORIZON,
    DEFAULT_MAX_MISSING,
    DEFAULT_MIN_COVERAGE,
    DEFAULT_WINDOW,
)


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE")
    parser.add_argument("-o", "--output", required=True, metavar="DATA.npz")

    add = parser.add_argument_group("columns").add_argument
    for flag, description in {
        "--values": "readings; an interval is their minimum and maximum in a period",
        "--lower": "lower bounds",
        "--upper": "upper bounds, in the same order",
    }.items():
        add(flag, nargs="+", action="extend", metavar="COL", help=description)

    add = parser.add_argument_group("windows").add_argument
    add("--period", help="length of a step: 15min, 6h, 1D, 1W, 1M (default: each row is a step)")
    add(
        "--min-coverage",
        type=float,
        metavar="FRACTION",
        help=f"of its usual readings that a period needs (default: {DEFAULT_MIN_COVERAGE})",
    )
    add("--window", type=int, metavar="N", help=f"steps in a window (default: {DEFAULT_WINDOW})")
    add("--stride", type=int, metavar="N", help="steps between starts (default: the window)")
    add(
        "--max-missing",
        type=float,
        metavar="FRACTION",
        help=f"of any variable that a window may lack (default: {DEFAULT_MAX_MISSING})",
    )
    add("--max-gap", metavar="LENGTH", help="without --period, a longer gap ends a window")
    add(
        "--transform",
        action="append",
        metavar="[COL=]NAME",
        help="log; relative, which is 100 log(price / the window's first centre); or none. "
        "Repeat it with COL= for single variables",
    )
    add("--latest", action="store_true", help="only the window that ends at each series' last step")

    add = parser.add_argument_group("forecast target").add_argument
    add("--target", metavar="COL", help="label each window by a later value of this column")
    add(
        "--horizon",
        type=int,
        metavar="N",
        help=f"steps from the window's last step to the target (default: {DEFAULT_HORIZON})",
    )
    add(
        "--target-change",
        nargs="?",
        const=True,
        choices=["percent"],
        help="take the change since the last step, in the column's unit or in percent",
    )
    add(
        "--target-aggregate",
        choices=CHOICES["target_aggregate"],
        help="take the minimum or maximum over the horizon",
    )
    add(
        "--target-event",
        nargs="+",
        action="extend",
        metavar="TEXT",
        help="label by whether a cell with this content occurs within the horizon",
    )
    add(
        "--bins",
        nargs="+",
        action="extend",
        type=float,
        metavar="EDGE",
        help="cut a numeric target into classes; a value on an edge is in the lower class",
    )

    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    check_outputs([(args.output, "dataset")], args.files)
    from ivts_gpu.preparation.pipeline import prepare

    data, summary = prepare(args.files, progress=True, **get_preparation_options(args))
    data.save(args.output)
    print(convert_keywords_to_flags(str(summary), args))
    print(f"wrote {args.output}: x of shape {data.x.shape}")
