"""What the commands that apply a model share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ivts_gpu.cli.device_option import add_device_option
from ivts_gpu.cli.outputs import detect_kind
from ivts_gpu.cli.reading_options import add_reading_options, get_preparation_options

if TYPE_CHECKING:
    from ivts_gpu.data.dataset import Dataset
    from ivts_gpu.training.classifier import IntervalClassifier


def add_model_and_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("data", metavar="DATA.npz")
    add_device_option(parser)


def load_model_and_data(args: argparse.Namespace) -> tuple["IntervalClassifier", "Dataset"]:
    """Load `args.model` and `args.data`, and check that they are compatible."""
    data, model = _load_dataset(args.data), _load_model(args)
    model.check_dataset(data)
    return model, data


def add_model_and_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("files", nargs="+", metavar="FILE", help="raw files, or one dataset")
    add_device_option(parser)
    add = parser.add_argument_group("raw files (default: as in training)").add_argument
    add("--stride", type=int, metavar="N", help="steps between the starts of windows")
    add_reading_options(parser)


def load_model_and_files(
    args: argparse.Namespace,
) -> tuple["IntervalClassifier", "Dataset | list[str]", dict[str, Any]]:
    """Return the model, the dataset or the raw files, and the keywords of `prepare` for those."""
    datasets = [path for path in args.files if is_dataset_file(path)]
    if datasets and len(args.files) > 1:
        raise ValueError(f"expected raw files or one dataset, got {datasets[0]} among other files")
    source = _load_dataset(datasets[0]) if datasets else args.files
    return _load_model(args), source, get_preparation_options(args)


def is_dataset_file(name: str) -> bool:
    """Decide by the content, or by the extension, so that a corrupt dataset is reported as one."""
    path = Path(name)
    kind = detect_kind(path) if path.is_file() else None  # a pipe can be read only once
    return kind == "dataset" or (kind is None and path.suffix == ".npz")


def _load_dataset(path: str) -> "Dataset":
    from ivts_gpu.data.dataset import Dataset

    data = Dataset.load(path)
    if not len(data):
        raise ValueError(f"{path} has no windows")
    return data


def _load_model(args: argparse.Namespace) -> "IntervalClassifier":
    from ivts_gpu.training.classifier import IntervalClassifier

    return IntervalClassifier.load(args.model, args.device).set_params(verbose=True)
