"""Write each window's times, predicted label and probabilities as CSV.

Raw files are prepared like the training data, and need no target or label.

examples:
  ivts predict model AAA.csv BBB.csv --latest -o latest.csv
  ivts predict model test.npz -o predictions.csv
"""

import argparse

from ivts_gpu.cli.csv_output import write_table
from ivts_gpu.cli.inference import add_model_and_files, load_model_and_files
from ivts_gpu.cli.outputs import check_outputs


def configure_parser(parser: argparse.ArgumentParser) -> None:
    add_model_and_files(parser)
    parser.add_argument(
        "--latest", action="store_true", help="only the window that ends at each series' last step"
    )
    parser.add_argument("-o", "--output", metavar="FILE.csv", help="default: standard output")


def run(args: argparse.Namespace) -> None:
    check_outputs([(args.output, "prediction table")], [args.model, *args.files])
    model, source, options = load_model_and_files(args)
    write_table(model.predict_table(source, **options), args.output, "predictions")
