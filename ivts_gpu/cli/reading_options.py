"""The options of `prepare` that depend on the files, for each command that reads raw files."""

import argparse
from dataclasses import fields
from typing import Any

from ivts_gpu.preparation.options import CHOICES, DEFAULT_ENCODING, PrepareOptions


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("times and series").add_argument
    add(
        "--time",
        nargs="+",
        action="extend",
        metavar="COL",
        help="a date, a date and a time, year to hour, or none for row order (default: detected)",
    )
    add("--timezone", metavar="ZONE", help="of the local days, such as Europe/Rome")
    add("--label", metavar="COL", help="the class (default: the file's name)")
    add("--series", metavar="COL", help="distinguishes the series in a file, such as stations")
    add("--names", nargs="+", metavar="NAME", help="for each file; equal names are one series")

    add = parser.add_argument_group("ambiguous input, when a message asks").add_argument
    add("--missing", nargs="+", action="extend", metavar="TEXT", help="cells that mean no value")
    add(
        "--keep",
        nargs="+",
        action="extend",
        type=float,
        metavar="NUMBER",
        help="readings that look like fill values",
    )
    add("--crossed", choices=CHOICES["crossed"], help="what to do where lower is above upper")
    add("--pool", action="store_true", help="merge rows that appear to be of different series")
    add("--date-order", choices=CHOICES["date_order"], help="of dates like 01/02/2024")
    add("--decimal", choices=CHOICES["decimal"], metavar="SEPARATOR", help="point or comma")
    add("--encoding", help=f"of text files (default: {DEFAULT_ENCODING})")
    add("--sheet", help="of a workbook")


def get_preparation_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the options of `prepare` that were passed, as keywords."""
    names = ["names", *(field.name for field in fields(PrepareOptions))]
    values = {name: getattr(args, name, None) for name in names}
    return {
        name: value for name, value in values.items() if value is not None and value is not False
    }
