"""The public function of recurrence quantification."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain

import torch
from torch import Tensor

from ivts_gpu.ops import dispatch, native_backend, torch_backend
from ivts_gpu.ops.allocator import check_available_memory
from ivts_gpu.ops.array_interop import (
    Array,
    convert_to_batch,
    enter_cupy_stream,
)
from ivts_gpu.ops.operands import Kernel
from ivts_gpu.ops.params import OutputKind, PlotParams
from ivts_gpu.ops.torch_internals import can_bypass_dispatcher, disable_tracing
from ivts_gpu.ops.validation import Norm, build_plot_params, check_threshold_range
from ivts_gpu.utils.validation import validate_integer

from . import native_counter, torch_counter
from .chunks import Windows, split_into_chunks, validate_windows
from .measures import RecurrenceMeasures, build_result, extract_histograms


@disable_tracing
def recurrence_quantification(
    x: Array,
    *,
    threshold: Array | None = None,
    rate: float | Sequence[float] | None = None,
    sweep: Array | None = None,
    other: Array | None = None,
    kernel: Kernel = "K5",
    dimension: int = 1,
    time_delay: int = 1,
    norm: Norm = "euclidean",
    joint: bool = True,
    theiler_window: int = 0,
    min_diagonal_length: int = 2,
    min_vertical_length: int = 2,
    window: int | None = None,
    stride: int | None = None,
    histograms: bool = False,
    progress: bool = False,
    backend: dispatch.Backend = "auto",
) -> RecurrenceMeasures:
    """Measure the lines of each series' recurrence plot, in memory linear in its length.

    The plot is the hard image of `recurrence_plot` with the same keywords. A pair is valid unless
    it has a missing value or lies in the Theiler window. An invalid pair ends a line, and counts in
    no denominator. The measures have no gradient.

    Args:
        x: (n, d, T, 2) or (n, T, 2), with [lower, upper] last; torch, NumPy or CuPy.
        threshold: A number, or an array that broadcasts to (n, d), or (n, channels, d).
        rate: The fraction of pairs that recur, which gives each series or window its own
            threshold; 0.1 by default. A list gives one channel each.
        sweep: A list of thresholds, one channel each.
        other: A second batch, which gives the columns of a cross plot.
        kernel: "K1" to "K5", "hausdorff" or a symmetric 2×2 matrix. A list gives one channel each.
        dimension: The number of intervals in a trajectory.
        time_delay: The steps between them.
        norm: "euclidean", "maximum" or "manhattan", over the intervals of a trajectory.
        joint: Measure the product of the variables' plots, instead of each plot.
        theiler_window: Exclude the pairs with |row − column| < theiler_window from every measure.
            Without `other`, the main diagonal is never a diagonal line.
        min_diagonal_length: The minimum length of a diagonal line.
        min_vertical_length: The minimum length of a vertical line.
        window: Measure each sliding window of this many steps, instead of the complete series.
        stride: The steps between the starts of windows; `window` by default.
        histograms: Also return the histograms of the line lengths, and the rate at each lag.
        progress: Show a progress bar on standard error, after one second.
        backend: "auto", "native" or "torch".

    Returns:
        The measures, each of shape (n, [windows], [channels], [d]) and of the array type of `x`.

    Raises:
        TypeError: If an array is not real, or a count is not an integer.
        ValueError: If a shape or a value is out of range, or a window is shorter than a trajectory.

    Example:
        >>> points = torch.tensor([0.0, 1, 2, 0, 1, 2, 5, 0])
        >>> x = torch.stack([points, points], -1)[None]
        >>> measures = recurrence_quantification(x, kernel="K1", threshold=0.5)
        >>> measures.determinism.item(), measures.max_diagonal_length.item()
        (0.6, 3)
    """
    min_lengths = (
        validate_integer("min_diagonal_length", min_diagonal_length),
        validate_integer("min_vertical_length", min_vertical_length),
    )
    with enter_cupy_stream(x), torch.no_grad():
        params, quantile_params = build_plot_params(
            OutputKind.HARD,
            convert_to_batch(x),
            other,
            kernel,
            dimension,
            time_delay,
            dtype=torch.bool,
            rate=rate,
            threshold=threshold,
            sweep=sweep,
            joint=joint,
            norm=norm,
            theiler_window=theiler_window,
        )
        windows = validate_windows(params, window, stride)
        axes = _build_axes(params, windows)
        chunks = split_into_chunks(params, windows)
        if progress:
            chunks = _track_progress(
                chunks, len(params.x) * len(windows.starts if windows else [0])
            )

        def measure_chunk(chunk: PlotParams) -> dict[str, Tensor]:
            counts, values = _measure_lines(chunk, quantile_params, min_lengths, backend)
            return {"values": values} | (extract_histograms(counts) if histograms else {})

        image_count = math.prod(map(len, axes.values()))
        return build_result(_concatenate_chunks(map(measure_chunk, chunks), image_count), axes, x)


def _build_axes(params: PlotParams, windows: Windows | None) -> dict[str, range]:
    axes = {"sample": range(len(params.x))}
    if windows:
        axes["window_start"] = windows.starts
    if params.channel_count:
        axes["channel"] = range(params.channel_count)
    if not params.is_joint:
        axes["variable"] = range(params.x.shape[1])
    return axes


def _track_progress(chunks: Iterator[PlotParams], window_count: int) -> Iterator[PlotParams]:
    from tqdm import tqdm

    with tqdm(desc="quantifying", total=window_count, unit=" windows", delay=1, leave=False) as bar:
        for chunk in chunks:
            yield chunk
            bar.update(len(chunk.x))


def _measure_lines(
    params: PlotParams,
    quantile_params: PlotParams | None,
    min_lengths: tuple[int, int],
    backend: str,
) -> tuple[Tensor, Tensor]:
    """Return the counts and measures of a chunk, with the thresholds of `quantile_params`."""
    is_native = dispatch.should_use_native(backend, params.x) and can_bypass_dispatcher(
        *params.tensors, differentiable=False
    )
    if quantile_params is not None:
        # The counter's backend selects the thresholds, or the pair at the threshold may not recur.
        select = native_backend.run_forward if is_native else torch_backend.run
        quantile_params = quantile_params.replace(x=params.x, other=params.other)
        thresholds = select(quantile_params).reshape(quantile_params.full_shape[:3])
        check_threshold_range(thresholds, params.x)
        params = params.replace(threshold=thresholds)
    return (native_counter if is_native else torch_counter).measure_lines(params, min_lengths)


def _concatenate_chunks(chunks: Iterator[dict[str, Tensor]], image_count: int) -> dict[str, Tensor]:
    """Concatenate the arrays of each name, whose lengths add up to `image_count`."""
    first = next(chunks)
    if len(first["values"]) == image_count:
        return first
    value_count = sum(math.prod(part.shape[1:]) for part in first.values())
    check_available_memory((image_count, value_count), torch.float64, first["values"].device)
    arrays = {name: part.new_empty(image_count, *part.shape[1:]) for name, part in first.items()}
    end = 0
    for chunk in chain([first], chunks):
        begin, end = end, end + len(chunk["values"])
        for name, part in chunk.items():
            arrays[name][begin:end] = part
    return arrays
