"""Chooses a call's backend, and whether it goes through torch's dispatcher."""

from collections.abc import Callable, Sequence
from functools import lru_cache, wraps
from typing import TYPE_CHECKING, Any, Concatenate, Literal, Protocol, cast, overload

import numpy as np
import torch
from torch import Tensor

from ivts_gpu.utils.validation import validate_integer

from . import native_backend, neighbours, registration, torch_backend
from .allocator import check_available_memory
from .array_interop import (
    Array,
    convert_output,
    convert_to_batch,
    convert_to_input_type,
    enter_cupy_stream,
    is_cupy,
)
from .params import OutputKind, PlotParams
from .torch_internals import PLAIN_TYPES, can_bypass_dispatcher, is_functionalizing
from .validation import build_plot_params, check_out, check_threshold_range

if TYPE_CHECKING:
    from ivts_gpu.data.dataset import Dataset

Backend = Literal["auto", "native", "torch"]

_HASHED_BY_VALUE = frozenset([str, int, float, bool, type(None), type, torch.dtype])


class CupyArray(Protocol):
    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...


class ArrayFunction[**Options](Protocol):
    """A function that returns the kind of array that `x` is."""

    @overload
    def __call__(self, x: Tensor, *args: Options.args, **kwargs: Options.kwargs) -> Tensor: ...
    @overload
    def __call__(
        self,
        x: "np.ndarray | Dataset | Sequence[Any]",
        *args: Options.args,
        **kwargs: Options.kwargs,
    ) -> np.ndarray: ...
    @overload
    def __call__(self, x: CupyArray, *args: Options.args, **kwargs: Options.kwargs) -> Any: ...


def use_cupy_current_stream[**Options](
    function: Callable[Concatenate[Array, Options], Array],
) -> ArrayFunction[Options]:
    """Run `function` on CuPy's current stream if `x` is a CuPy array."""

    @wraps(function)
    def wrapper(x: Array, *others: Array, **options: Any) -> Array:
        if isinstance(x, Tensor) or not is_cupy(x):
            return function(x, *others, **options)
        with enter_cupy_stream(x):
            return function(x, *others, **options)

    return cast(ArrayFunction[Options], wrapper)


def dispatch_plot(
    output_kind: int,
    x: Array,
    other: Array | None,
    out: Array | None,
    backend: str,
    *options: Any,
    neighbour_count: int | None = None,
) -> Array:
    """Return `out`, or a new array of the kind of `x`. `options` go to `build_plot_params`."""
    series = convert_to_batch(x)
    # Validation takes longer than a small batch, so it is cached for options without arrays.
    if (
        other is None
        and neighbour_count is None
        and _HASHED_BY_VALUE.issuperset(map(type, options))
        and can_bypass_dispatcher(series, differentiable=False)
    ):
        params, quantile_params, plan = _plan_call(
            output_kind, series.shape, series.dtype, *options
        )
        if out is None and not series.requires_grad and should_use_native(backend, series):
            return convert_to_input_type(plan.run(series), x)
        params = PlotParams(series, *params[1:])
        quantile_params = quantile_params and PlotParams(series, *quantile_params[1:])
    else:
        params, quantile_params = build_plot_params(output_kind, series, other, *options)

    target = None if out is None else convert_output(out)
    if target is not None:
        check_out(target, params)
    if neighbour_count is None:
        result = _run_backend(params, quantile_params, backend, target)
    else:
        result = neighbours.run(
            _detach_tensors(params) if output_kind == OutputKind.HARD else params,
            validate_integer("neighbour_count", neighbour_count),
            lambda distance_params: _run_backend(distance_params, None, backend, None),
        )
    if target is None:
        return convert_to_input_type(result, x)
    if result is target:
        torch.autograd.graph.increment_version(target)
    else:
        target.copy_(result)
    return out


def get_output_dtype(dtype: Any, out: Array | None) -> Any:
    return convert_output(out).dtype if dtype is None and out is not None else dtype


@lru_cache(maxsize=256, typed=True)
def _plan_call(
    output_kind: int, shape: torch.Size, dtype: torch.dtype, *options: Any
) -> tuple[PlotParams, PlotParams | None, native_backend.ForwardPlan]:
    with torch.inference_mode(False):  # the operands may later be saved for a backward pass
        all_params = build_plot_params(
            output_kind, torch.empty(shape, dtype=dtype, device="meta"), None, *options
        )
    return *all_params, native_backend.module and native_backend.ForwardPlan(*all_params)


def _run_backend(
    params: PlotParams, quantile_params: PlotParams | None, backend: str, target: Tensor | None
) -> Tensor:
    """Return the call's result, which is `target` if the native kernels could write to it."""
    is_native = should_use_native(backend, params.x)
    if is_native and can_bypass_dispatcher(
        *params.tensors, differentiable=params.output_kind != OutputKind.HARD
    ):
        is_in_place = target is not None and _is_writable_in_place(target, params)
        return native_backend.ForwardPlan(params, quantile_params).run(
            params.x, target if is_in_place else None
        )

    compute = registration.plot if is_native else torch_backend.run
    if params.output_kind == OutputKind.HARD:
        params = _detach_tensors(params)
        quantile_params = quantile_params and _detach_tensors(quantile_params)
    if quantile_params is not None:
        if target is None:  # fail before a long selection
            check_available_memory(params.shape, params.dtype, params.x.device)
        thresholds = compute(quantile_params).reshape(quantile_params.full_shape[:3])
        if can_bypass_dispatcher(thresholds, differentiable=False):
            check_threshold_range(thresholds.detach(), params.x)
        params = params.replace(threshold=thresholds)
    return compute(params)


def should_use_native(backend: str, x: Tensor) -> bool:
    if backend == "torch":
        return False
    if backend not in ("auto", "native"):
        raise ValueError(f"backend is {backend!r}; choose 'auto', 'native' or 'torch'.")
    if backend == "auto" and torch.compiler.is_compiling() and torch.onnx.is_in_onnx_export():
        return False  # ONNX has no translation of the native operator
    reason = native_backend.get_unavailable_reason(x.device)
    if is_functionalizing():
        reason = "torch.func.functionalize does not support its autograd.Function; remove that"
    if reason and backend == "native":
        raise RuntimeError(f"backend is 'native', but {reason}, or use backend='torch'.")
    return reason is None


def _detach_tensors(params: PlotParams) -> PlotParams:
    return PlotParams(*[f.detach() if isinstance(f, Tensor) else f for f in params])  # type: ignore[arg-type]


def _is_writable_in_place(out: Tensor, params: PlotParams) -> bool:
    if type(out) not in PLAIN_TYPES or not out.is_contiguous() or out.data_ptr() % out.itemsize:
        return False
    start, end = out.data_ptr(), out.data_ptr() + out.nbytes
    return not any(start < t.data_ptr() + t.nbytes and t.data_ptr() < end for t in params.tensors)
