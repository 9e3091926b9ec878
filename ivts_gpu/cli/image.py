"""Stream a dataset's images into a .npy file, which np.load(OUT, mmap_mode="r") maps.

An interrupted run resumes when it is repeated. Under torchrun each process takes a shard.

examples:
  ivts image weather.npz -o images.npy --rate 0.2 --png pngs
  ivts image test.npz -o fields.npy --kind markov --n-bins 5 --fit train.npz
  torchrun --nproc-per-node 2 -m ivts_gpu image weather.npz -o images.npy
"""

import argparse
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ivts_gpu
from ivts_gpu.cli.device_option import add_device_option
from ivts_gpu.cli.imaging_options import add_imaging_options, get_imaging_options
from ivts_gpu.cli.outputs import check_outputs

# Each kind of image, and the public function that computes it.
KINDS = {
    "recurrence": "recurrence_plot",
    "distance": "distance_plot",
    "angular": "gramian_angular_field",
    "markov": "markov_transition_field",
    "pairwise": "pairwise_distance",
}
DTYPES = ("uint8", "bool", "float16", "float32", "float64")


def configure_parser(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA.npz")
    add("-o", "--output", required=True, metavar="OUT.npy")
    add("--png", metavar="DIRECTORY", help="also write each image as a PNG, into a new directory")
    add("--kind", choices=KINDS, default="recurrence", help="default: %(default)s")
    add("--separate", action="store_true", help="an image for each variable, not their product")
    add("--dtype", choices=DTYPES, help="default: uint8 for hard images, else float32")
    add("--memory", type=float, default=256, metavar="MB", help="for batches (default: 256)")
    add_device_option(parser)
    add_imaging_options(parser)
    add = parser.add_argument_group("fields").add_argument
    add("--method", choices=("summation", "difference"), help="angular (default: summation)")
    add("--n-bins", type=int, help="markov (default: 8)")
    add("--fit", metavar="TRAIN.npz", help="take the scale or bins from it, not from each window")
    add = parser.add_argument_group("cross plots and pairwise distances").add_argument
    add("--other", metavar="OTHER.npz", help="the series of the columns")
    add("--other-window", type=int, metavar="N", help="its window in a cross plot (default: 0)")


def run(args: argparse.Namespace) -> None:
    from ivts_gpu.streaming.pngs import check_png_directory, write_pngs
    from ivts_gpu.streaming.stream import ImageStream
    from ivts_gpu.streaming.writer import write_images
    from ivts_gpu.utils.distributed import get_rank_and_world_size

    check_outputs([(args.output, "image array")], [args.data, args.fit, args.other])
    if args.png:
        if args.kind == "pairwise":
            raise ValueError("--png does not apply to --kind pairwise, which writes one matrix")
        check_png_directory(args.png)
        if Path(args.png).resolve() in (output := Path(args.output).resolve(), output.parent):
            raise ValueError("--png must be different from --output and from its directory")
    function = getattr(ivts_gpu, KINDS[args.kind])
    options = _build_options(args, set(inspect.signature(function).parameters))
    if args.fit:
        options |= _fit_normalization(args, options.pop("n_bins", None))
    if args.other or args.kind == "pairwise":
        options |= {"plot": function, "columns": _load_reference_series(args)}
        function = _compute_cross_plot
    stream = ImageStream(
        args.data, function, memory=args.memory * 1e6, device=args.device, **options
    )
    images = write_images(stream, args.output, progress=True)
    if get_rank_and_world_size()[0] == 0:
        print(f"wrote {args.output}: {images.dtype} of shape {images.shape}")
        if args.png:
            write_pngs(images, args.png, progress=True)
            print(f"wrote PNGs into {args.png}")


def _build_options(args: argparse.Namespace, parameter_names: set[str]) -> dict[str, Any]:
    options = get_imaging_options(args)
    if len(options.get("kernel", ())) == 1:
        options["kernel"] = options["kernel"][0]
    for name in ("dtype", "method", "n_bins"):
        if (value := getattr(args, name)) is not None:
            options[name] = value
    # Options that the function takes under another name, if at all.
    keywords = {"fit": {"scale", "bins"}, "other": {"other", "y"}, "other_window": {"other"}}
    unsupported_names = [
        n for n in keywords if getattr(args, n) is not None and not keywords[n] & parameter_names
    ]
    if unsupported_names := unsupported_names + sorted(options.keys() - parameter_names):
        raise ValueError(
            f"--{unsupported_names[0].replace('_', '-')} does not apply to --kind {args.kind}"
        )
    if args.other_window is not None and not args.other:
        raise ValueError("--other-window requires --other")
    is_hard = args.kind == "recurrence" and not options.keys() & {"sharpness", "size"}
    defaults = {"dtype": "uint8" if is_hard else "float32", "joint": not args.separate}
    return {name: value for name, value in defaults.items() if name in parameter_names} | options


def _map_matching_series(path: str, args: argparse.Namespace) -> Any:
    from ivts_gpu.streaming.source import map_series

    series, (_, variable_count, length, _) = map_series(path)[0], map_series(args.data)[0].shape
    if series.shape[1] != variable_count:
        raise ValueError(
            f"{path} has {series.shape[1]} variables and {args.data} has {variable_count}; "
            "prepare both from the same columns"
        )
    if args.kind == "pairwise" and series.shape[2] != length:
        raise ValueError(
            f"--kind pairwise requires one length, but {path} has {series.shape[2]} steps and "
            f"{args.data} has {length}"
        )
    return series


def _fit_normalization(args: argparse.Namespace, n_bins: int | None) -> dict[str, Any]:
    train = _map_matching_series(args.fit, args)
    if args.kind == "angular":
        return {"scale": ivts_gpu.fit_scale(train)}
    return {"bins": ivts_gpu.fit_bins(train, n_bins=n_bins)}


def _load_reference_series(args: argparse.Namespace) -> Any:
    """Return all windows of `--other` for pairwise distances, and one for a cross plot."""
    other, window = _map_matching_series(args.other or args.data, args), args.other_window or 0
    if args.kind == "pairwise":
        return other
    if not 0 <= window < len(other):
        raise ValueError(f"--other-window must be from 0 to {len(other) - 1}, got {window}")
    return other[window : window + 1]


def _compute_cross_plot(x: Any, *, plot: Callable[..., Any], columns: Any, **options: Any) -> Any:
    """Compare every batch with the same columns, on the batch's device."""
    from ivts_gpu.ops.array_interop import convert_to_batch

    other = convert_to_batch(columns).to(x.device)
    if plot is ivts_gpu.pairwise_distance:
        return plot(x, other, **options)
    return plot(x, other=other.expand(len(x), -1, -1, -1), **options)
