"""The classifier's settings as command-line options."""

import argparse
import json
from collections.abc import Callable
from typing import Any

from ivts_gpu.cli.imaging_options import IMAGING_OPTIONS


def _allow_none(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    def parse_or_none(text: str) -> Any:
        return None if text.lower() == "none" else parse(text)

    parse_or_none.__name__ = parse.__name__  # argparse names the type in its error
    return parse_or_none


def _parse_kernel(text: str) -> Any:
    try:
        return json.loads(text) if text.startswith("[") else text
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text} is not a matrix like [[1,0],[0,1]]") from error


_FLAG = {"action": argparse.BooleanOptionalAction}
_OPTIONS: dict[str, dict[str, Any]] = {
    "preset": {"help": "default, fast, paper or adaptive"},
    "images": {"help": "band, square, recurrence or adaptive"},
    "kernel": IMAGING_OPTIONS["kernel"]
    | {"type": _parse_kernel, "help": "K1 to K5, hausdorff, or a matrix like [[1,0],[0,1]]"},
    "views": {
        "nargs": "+",
        "type": lambda text: text.split(","),
        "metavar": "PLANE,PLANE",
        "help": "the planes of each image view",
    },
    "lags": {"nargs": "+", "type": int, "metavar": "LAG", "help": "the rows of a band image"},
    "image_size": {"type": _allow_none(int), "help": "resize the images to this side, or none"},
    "backbone": {"help": "compact, convnet, or the name of a timm model"},
    "pretrained": _FLAG | {"help": "start a timm model from its pretrained weights"},
    "width": {"type": int, "help": "channels of a built-in backbone"},
    "attention_maps": {"type": int, "help": "attention maps of each network"},
    "feature_scale": {"type": _allow_none(float), "help": "norm of the pooled features, or none"},
    "members": {"type": int, "help": "folds, each with one network for each image view"},
    "filters": {"type": int, "help": "random filters of the ridge view; 0 omits it"},
    "autoregression": {"type": int, "help": "order of the autoregressive view; 0 omits it"},
    "recency": {"type": int, "help": "last steps in the recency view; 0 omits it"},
    "loss": {"help": "cross_entropy, hinge, squared_hinge or exponential"},
    "label_smoothing": {"type": float, "help": "uniform fraction of the cross-entropy's target"},
    "class_weight": {"metavar": "WEIGHTS", "help": "balanced, or LABEL=WEIGHT,LABEL=WEIGHT"},
    "centre_weight": {"type": float, "help": "weight of the centre loss"},
    "augmentation": {"type": float, "help": "weight of the cropped and the dropped image"},
    "crop": {"type": _allow_none(int), "help": "steps in a training crop, or none for all"},
    "epochs": {"type": int},
    "early_stopping": {
        "type": int,
        "metavar": "EPOCHS",
        "help": "stop after this many epochs without a lower loss on --validation",
    },
    "batch_size": {"type": int},
    "optimizer": {"help": "muon, adamw or sgd"},
    "learning_rate": {"type": float},
    "mixed_precision": _FLAG | {"help": "train under autocast"},
    "cuda_graph": _FLAG | {"help": "replay the training step as a CUDA graph"},
}
_RECURRENCE_OPTIONS: dict[str, dict[str, Any]] = {
    **{name: IMAGING_OPTIONS[name] for name in ("threshold", "dimension", "time_delay")},
    "rate": IMAGING_OPTIONS["rate"] | {"help": "fraction of pairs that recur, instead of π/18"},
    "sharpness": IMAGING_OPTIONS["sharpness"] | {"type": _allow_none(float)},
}
_GROUPS = {
    "settings (by default, chosen from the preset and the data)": _OPTIONS,
    "recurrence images (require --preset paper or adaptive)": _RECURRENCE_OPTIONS,
}


def add_training_options(parser: argparse.ArgumentParser) -> None:
    for title, group_options in _GROUPS.items():
        add = parser.add_argument_group(title).add_argument
        for name, options in group_options.items():
            add(f"--{name.replace('_', '-')}", default=argparse.SUPPRESS, **options)


def get_training_options(args: argparse.Namespace, labels: Any) -> dict[str, Any]:
    """Return the options that were passed, as keywords, for a dataset with the array `labels`."""
    names = _OPTIONS | _RECURRENCE_OPTIONS
    options = {name: value for name, value in vars(args).items() if name in names}
    if len(options.get("kernel", ())) == 1:
        options["kernel"] = options["kernel"][0]
    if options.get("class_weight", "balanced") != "balanced":
        options["class_weight"] = _parse_class_weights(options["class_weight"], labels)
    return options


def _parse_class_weights(text: str, labels: Any) -> dict[Any, float]:
    from ivts_gpu.data.labels import format_labels

    classes = dict(zip(format_labels(labels).tolist(), labels, strict=True))
    try:
        pairs = [item.rsplit("=", 1) for item in text.split(",")]
        return {classes.get(name, name): float(weight) for name, weight in pairs}
    except ValueError as error:
        raise ValueError(
            f"--class-weight must be 'balanced' or LABEL=WEIGHT,LABEL=WEIGHT, got {text!r}"
        ) from error
