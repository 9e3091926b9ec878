"""Split a dataset by time into a training and a test part that have no step of a series in common.

With a target, all series have one cutoff, and no training label reaches the test period.

examples:
  ivts split forecast.npz --train train.npz --test test.npz --at 2024-01-01
  ivts split weather.npz --train train.npz --test test.npz --share 0.3
"""

import argparse

from ivts_gpu.cli.outputs import check_outputs


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA.npz")
    parser.add_argument("--train", required=True, metavar="TRAIN.npz", help="the earlier windows")
    parser.add_argument("--test", required=True, metavar="TEST.npz", help="the later windows")
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--share",
        type=float,
        default=0.25,
        help="fraction of the windows for the test part (default: %(default)s)",
    )
    add("--at", metavar="DATE", help="the cutoff, such as 2024-01-31; a number without dates")
    parser.add_argument("--gap", metavar="LENGTH", help="extra time before the cutoff, such as 10D")


def run(args: argparse.Namespace) -> None:
    from ivts_gpu.data.dataset import Dataset
    from ivts_gpu.data.split import split_by_time
    from ivts_gpu.utils.files import write_files

    check_outputs([(args.train, "dataset"), (args.test, "dataset")], [args.data])
    data = Dataset.load(args.data)
    train, test = split_by_time(data, args.share, at=args.at, gap=args.gap)
    write_files({args.train: train.write_archive, args.test: test.write_archive})
    print(
        f"{len(train):,} windows in {args.train}, {len(test):,} in {args.test}; "
        f"{len(data) - len(train) - len(test):,} dropped for spanning the cutoff"
    )
    if train.label_time is not None and test.start is not None:
        print(
            f"the last training label is known at {train.label_time.max()}, and the first test "
            f"window starts at {test.start.min()}"
        )
