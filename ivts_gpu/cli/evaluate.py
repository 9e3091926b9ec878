"""Score a classifier on labelled data, beside the baselines that need no model.

Raw files are prepared like the training data, and the windows of the training period are excluded.

examples:
  ivts evaluate model test.npz --plot confusion.png
  ivts evaluate model AAA.csv BBB.csv
  ivts evaluate model data.npz --walk-forward 3
"""

import argparse
import json

from ivts_gpu.cli.inference import add_model_and_files, load_model_and_files
from ivts_gpu.cli.outputs import check_outputs


def configure_parser(parser: argparse.ArgumentParser) -> None:
    add_model_and_files(parser)
    parser.add_argument("--target", metavar="COL", help="if the raw files name it differently")
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--walk-forward",
        type=int,
        metavar="N",
        help="score N consecutive periods, and train with the model's settings before each",
    )
    add("--all-windows", action="store_true", help="also score those of the training period")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--plot", metavar="FILE.png", help="also draw the confusion matrix")


def run(args: argparse.Namespace) -> None:
    from ivts_gpu.plots.confusion import plot_confusion
    from ivts_gpu.plots.figure import save_figure, validate_figure_path

    if args.plot:
        validate_figure_path(args.plot)
    check_outputs([(args.plot, "figure")], [args.model, *args.files])
    model, source, options = load_model_and_files(args)
    scores = model.evaluate(
        source, walk_forward=args.walk_forward, all_windows=args.all_windows, **options
    )
    print(json.dumps(scores.to_dict(), indent=2) if args.json else scores)
    if args.plot:
        save_figure(plot_confusion(scores), args.plot)
