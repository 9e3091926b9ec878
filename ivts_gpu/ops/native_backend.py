"""Runs a call in the compiled module."""

import math
import warnings
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from .allocator import allocate, check_available_memory
from .params import OutputKind, PlotParams
from .torch_internals import disable_tracing, get_current_stream_handle, mark_constant_result
from .validation import check_threshold_range

try:
    module: Any = import_module("ivts_gpu._native")
    import_error = None
except ImportError as error:
    module, import_error = None, error

# ScalarType in csrc/common/params.h.
_SCALAR_TYPES = {
    torch.float32: 0,
    torch.float64: 1,
    torch.float16: 2,
    torch.bfloat16: 3,
    torch.uint8: 4,
    torch.bool: 4,
}
# ParameterIndex in csrc/common/gradient.h: a, b, c, threshold and sharpness.
_PARAMETER_COUNT = 5
# A GPU's backward pass has one thread for each row of each split of an image's columns.
_TARGET_THREAD_COUNT, _MIN_SPLIT_WIDTH, _MAX_SPLIT_VALUE_COUNT = 2**18, 64, 2**24


def get_unavailable_reason(device: torch.device) -> str | None:
    """Return why the native kernels cannot run on `device`, or None if they can."""
    if module is None:
        return (
            f"the native module is not built ({import_error}); reinstall with a C++17 compiler "
            "on the PATH"
        )
    if device.type in ("cpu", "meta"):
        return None
    if device.type != "cuda" or torch.version.hip:
        return f"the native kernels run on CPUs and NVIDIA GPUs, not on this {device.type} device"
    if not module.cuda_architectures:
        return "the native module was built without nvcc; reinstall with nvcc on the PATH"
    return _get_load_failure(device.index or 0)


@mark_constant_result
def _get_load_failure(device_index: int) -> str | None:
    return probe_gpu(device_index)


@cache
def probe_gpu(device_index: int) -> str | None:
    """Load the CUDA kernels on one GPU. If that fails, warn once and return the reason."""
    with torch.cuda.device(device_index):
        error = module.probe_device(device_index)
    if error is None:
        return None
    reason = (
        f"the CUDA kernels, built for compute capabilities {module.cuda_architectures}, do not "
        f"load on cuda:{device_index} ({error}); update the driver, or reinstall with an nvcc "
        "that supports this driver and GPU"
    )
    warnings.warn(f"ivts_gpu falls back to its slower torch backend: {reason}", stacklevel=1)
    return reason


class ForwardPlan:
    """A call's forward pass, for any series with the shape and dtype of its `x`.

    The output of `quantile_params` supplies the thresholds.
    """

    @disable_tracing
    def __init__(self, params: PlotParams, quantile_params: PlotParams | None = None) -> None:
        self.shape, self.dtype = params.shape, params.dtype
        self.params = module.ParsedParams(params)
        self.quantile_params = quantile_params and module.ParsedParams(quantile_params)
        self.quantile_shape = quantile_params.full_shape[:3] if quantile_params else ()

    @disable_tracing
    def run(self, x: Tensor, out: Tensor | None = None) -> Tensor:
        """Compute the call into `out`, which must be contiguous, or into a new tensor."""
        if out is None:
            out = allocate(self.shape, self.dtype, x.device)
        thresholds = None
        if self.quantile_params is not None:
            thresholds = allocate(self.quantile_shape, x.dtype, x.device)
            _launch_forward(self.quantile_params, x, None, thresholds)
            check_threshold_range(thresholds, x)
        _launch_forward(self.params, x, thresholds, out)
        return out


@disable_tracing
def run_forward(params: PlotParams) -> Tensor:
    return ForwardPlan(params).run(params.x)


def _launch_forward(parsed_params: Any, x: Tensor, thresholds: Tensor | None, out: Tensor) -> None:
    output = out.data_ptr(), _SCALAR_TYPES[out.dtype]
    call_on_device(module.run_forward, x, parsed_params, x, thresholds, *output)


@disable_tracing
def run_backward(
    grad_output: Tensor, output: Tensor | None, has_parameter_gradients: bool, params: PlotParams
) -> list[Tensor | None]:
    """Return the gradients of the call's five tensors, not summed over their broadcast axes.

    Those of the kernel, thresholds and sharpness are None unless `has_parameter_gradients`.
    `output` is the forward pass's in a THRESHOLD call, and None otherwise.
    """
    shape = params.full_shape
    grad_pixels = grad_output = grad_output.to(params.x.dtype).resolve_neg().reshape(shape)
    if output is not None:
        params = params.replace(threshold=output.reshape(shape[:3]))
        grad_pixels = grad_output.new_ones(()).expand(
            *shape[:3], params.row_count, params.column_count
        )

    needs_totals = has_parameter_gradients or params.output_kind == OutputKind.THRESHOLD
    sides = [_compute_row_sums(params, grad_pixels, needs_totals)]
    if params.other is not None:
        transposed = params.replace(x=params.other, other=params.x, size=params.size[::-1])
        sides.append(_compute_row_sums(transposed, grad_pixels.mT, False))
    if needs_totals:
        # Without `other`, each pixel is counted in its row and in its column.
        totals = sides[0][..., -_PARAMETER_COUNT:, :].sum((0, 5))
        totals *= 0.5 if params.other is None else 1
    if params.output_kind == OutputKind.THRESHOLD:
        # The threshold's component counts the tied pairs, which divide its gradient equally.
        fraction = grad_output[..., 0] / totals[..., 3:4].clamp(min=1)
        totals *= fraction
        for sums in sides:
            sums *= fraction[..., None]

    grad_x = _reduce_lag_gradients(sides[0], params.x, params)
    grad_other = (
        None if params.other is None else _reduce_lag_gradients(sides[1], params.other, params)
    )
    if not has_parameter_gradients:
        return [grad_x, grad_other, None, None, None]
    a, b, c, threshold, sharpness = totals.unbind(3)
    return [
        grad_x,
        grad_other,
        torch.stack([a, b, b, c], 3).sum(2).unflatten(2, (2, 2)),
        threshold.clone(memory_format=torch.contiguous_format),
        sharpness.sum((1, 2), keepdim=True),
    ]


def _compute_row_sums(
    params: PlotParams, grad_pixels: Tensor, has_parameter_gradients: bool
) -> Tensor:
    """Return the (splits, n, channels, d, components, pitch) sums of csrc/common/gradient.h."""
    n, d, length, _ = params.x.shape
    component_count = 2 * params.dimension + _PARAMETER_COUNT * has_parameter_gradients
    pitch = -(-length // module.max_lane_count) * module.max_lane_count
    split_shape = (n, params.channel_count or 1, d, component_count, pitch)
    split_count = 1
    if n > 0 and not params.x.is_cpu:
        by_threads = _TARGET_THREAD_COUNT // (math.prod(grad_pixels.shape[:3]) * params.row_count)
        by_memory = _MAX_SPLIT_VALUE_COUNT // math.prod(split_shape)
        split_count = max(min(by_threads, by_memory, params.column_count // _MIN_SPLIT_WIDTH), 1)
    shape = (split_count, *split_shape)
    check_available_memory(shape, params.x.dtype, params.x.device)
    sums = params.x.new_zeros(shape)
    call_on_device(
        module.run_backward, params.x, module.ParsedParams(params), params.x, grad_pixels, sums
    )
    return sums


def _reduce_lag_gradients(sums: Tensor, series: Tensor, params: PlotParams) -> Tensor:
    """Sum over the splits, channels and lags, with each lag shifted to the steps that it read."""
    pitch = sums.shape[5]
    # A shift reads the end of the previous component, where the columns past the last row are 0.
    shifted = sums.as_strided(
        (*sums.shape[:4], params.dimension, series.shape[2], 2),
        (*sums.stride()[:4], 2 * pitch - params.time_delay, 1, pitch),
    )
    return shifted.sum((0, 2, 4)).contiguous()


def call_on_device(function: Callable[..., None], x: Tensor, *arguments: Any) -> None:
    """Call a native function with the device index, stream and thread count for `x`."""
    if x.is_cpu:
        return function(-1, 0, torch.get_num_threads(), *arguments)
    # The module makes the GPU current. torch restores the previous one without creating a context.
    with torch.cuda.device(device_index := x.get_device()):
        return function(device_index, get_current_stream_handle(device_index), 0, *arguments)
