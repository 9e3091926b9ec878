"""Train a classifier on a labelled dataset.

A run that is stopped resumes from MODEL.checkpoint when the same command is given again.

example:
  ivts train weather.npz -o model
  ivts train train.npz -o model --validation later.npz --early-stopping 5
  ivts train weather.npz -o model --preset paper --kernel K4 --curves curves.png
  torchrun --nproc-per-node 2 -m ivts_gpu train weather.npz -o model
"""

import argparse
import sys
from pathlib import Path

from ivts_gpu.cli.device_option import add_device_option
from ivts_gpu.cli.outputs import check_outputs
from ivts_gpu.cli.training_options import add_training_options, get_training_options


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA.npz")
    parser.add_argument("-o", "--output", required=True, metavar="MODEL")
    parser.add_argument("--validation", metavar="DATA.npz", help="score it after each epoch")
    parser.add_argument("--curves", metavar="FIGURE", help="also plot the training curves")
    parser.add_argument("--seed", type=int, default=0, help="(default: %(default)s)")
    add_device_option(parser)
    parser.add_argument("--quiet", action="store_true", help="show no progress bar")
    add_training_options(parser)


def run(args: argparse.Namespace) -> None:
    import numpy as np

    from ivts_gpu.data.dataset import Dataset
    from ivts_gpu.plots.figure import save_figure, validate_figure_path
    from ivts_gpu.plots.training import plot_history
    from ivts_gpu.training.classifier import IntervalClassifier
    from ivts_gpu.utils.distributed import get_rank_and_world_size, join_process_group

    check_outputs([(args.output, "model"), (args.curves, "figure")], [args.data, args.validation])
    if args.curves:
        validate_figure_path(args.curves)
    data = Dataset.load(args.data)
    validation_data = Dataset.load(args.validation) if args.validation else None
    checkpoint = Path(f"{args.output}.checkpoint")

    with join_process_group(args.device) as distributed:
        is_first_rank = get_rank_and_world_size()[0] == 0
        if is_first_rank and checkpoint.exists():
            print(f"resuming from {checkpoint}", file=sys.stderr)
        model = IntervalClassifier(
            random_state=args.seed,
            device=args.device,
            distributed=distributed,
            checkpoint=checkpoint,
            verbose=not args.quiet,
            **get_training_options(args, data.labels),
        ).fit(data, validation_data=validation_data)
    if not is_first_rank:
        return
    model.save(args.output)
    checkpoint.unlink()
    print(f"trained on {len(data):,} windows of {len(model.classes_)} classes; saved {args.output}")
    if model.held_out_accuracy_ is not None:
        print(f"accuracy on windows held out from each member: {model.held_out_accuracy_:.1%}")
        class_counts = np.unique(data.labels, return_counts=True)[1]
        print(f"the majority class is {class_counts.max() / len(data):.1%} of all windows")
    if validation_data is not None:
        print(f"accuracy on {args.validation}: {model.score(validation_data):.1%}")
    if args.curves:
        save_figure(plot_history(model.history_), args.curves)
