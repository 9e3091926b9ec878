"""The native kernels as torch operators: autograd, shapes for compilers, and vmap.

`torch.library.custom_op` is avoided on purpose: under it `torch.func.grad` raises and
`torch.func.jvp` silently returns zeros.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NoReturn

import torch
from torch import Tensor

from . import native_backend
from .params import TENSOR_FIELD_COUNT, OutputKind, PlotParams
from .torch_internals import (
    can_bypass_dispatcher,
    disable_tracing,
    has_storage,
    skip_autograd_dispatch,
)

_PARAMS_SCHEMA = (
    "Tensor x, Tensor? other, Tensor kernel, Tensor level, Tensor sharpness, int[] metrics, "
    "int output, bool joint, SymInt channels, int dimension, int time_delay, int[] size, "
    "ScalarType dtype, int norm_kind=0, int theiler_window=0"
)
_library = torch.library.Library("ivts_gpu", "DEF")
_library.define(f"plot({_PARAMS_SCHEMA}) -> Tensor", tags=torch.Tag.pt2_compliant_tag)
_library.define(
    f"plot_backward(Tensor grad_output, Tensor? output_values, bool has_parameter_gradients, "
    f"{_PARAMS_SCHEMA}) -> (Tensor, Tensor, Tensor, Tensor, Tensor)",
    tags=torch.Tag.pt2_compliant_tag,
)
_plot = torch.ops.ivts_gpu.plot.default
_plot_backward = torch.ops.ivts_gpu.plot_backward.default


def plot(params: PlotParams) -> Tensor:
    """Compute the call with autograd, and through the dispatcher if torch is tracing the call."""
    if can_bypass_dispatcher(*params.tensors, differentiable=False):
        return _EagerPlot.apply(*params)
    # An exported graph cannot hold enums.
    return _plot(*[_convert_enums(field) for field in params])


def _convert_enums(field: Any) -> Any:
    if isinstance(field, tuple):
        return [_convert_enums(item) for item in field]
    return field.value if isinstance(field, IntEnum) else field


def _make_unsupported_method(feature: str) -> Callable[..., NoReturn]:
    def raise_error(*_: Any) -> NoReturn:
        raise NotImplementedError(f'the native backend has no {feature}; use backend="torch".')

    return raise_error


def _run_vmapped(
    op: Any, info: Any, axes: tuple[Any, ...], arguments: tuple[Any, ...], n: int
) -> Any:
    """Run the op once, with the mapped axis folded into the samples."""

    def fold_axis(argument: Any, axis: int | None) -> Any:
        if not isinstance(argument, Tensor):
            return argument
        # Expanded, a small host operand may no longer fit in a launch.
        moved = argument.to(arguments[0].device, non_blocking=True)
        stacked = moved.unsqueeze(0) if axis is None else moved.movedim(axis, 0)
        return stacked.expand(info.batch_size, n, *stacked.shape[2:]).flatten(0, 1)

    result = op(*map(fold_axis, arguments, axes))
    if isinstance(result, Tensor):
        return result.unflatten(0, (info.batch_size, n)), 0
    return tuple(part.unflatten(0, (info.batch_size, n)) for part in result), 0


def _count_samples(tensor: Tensor, axis: int | None) -> int:
    return tensor.shape[1 if axis == 0 else 0]


class _Plot(torch.autograd.Function):
    @staticmethod
    @disable_tracing
    def forward(*fields: Any) -> Tensor:
        with skip_autograd_dispatch():
            return _plot(*fields)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        output_kind = PlotParams(*inputs).output_kind
        if output_kind == OutputKind.HARD:
            ctx.mark_non_differentiable(output)
        # Images are recomputed, so that nothing of size N² is kept.
        ctx.save_for_backward(
            output if output_kind == OutputKind.THRESHOLD else None, *inputs[:TENSOR_FIELD_COUNT]
        )
        ctx.settings = inputs[TENSOR_FIELD_COUNT:]

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        output, *tensors = ctx.saved_tensors
        params = PlotParams(*tensors, *ctx.settings)
        arguments = (grad_output, output, any(ctx.needs_input_grad[2:]))
        if can_bypass_dispatcher(grad_output, *params.tensors) and has_storage(grad_output):
            gradients: Any = native_backend.run_backward(*arguments, params)
        else:
            gradients = _plot_backward(*arguments, *params)
        return tuple(
            gradients[index].sum_to_size(tensors[index].shape) if is_needed else None
            for index, is_needed in enumerate(ctx.needs_input_grad)
        )

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], *fields: Any) -> Any:
        return _run_vmapped(_plot, info, axes, fields, _count_samples(fields[0], axes[0]))

    jvp = staticmethod(_make_unsupported_method("forward-mode derivative"))


class _EagerPlot(torch.autograd.Function):
    """`_Plot` without the dispatcher and `setup_context`, which take longer than a small batch."""

    @staticmethod
    def forward(ctx: Any, *fields: Any) -> Tensor:
        output = native_backend.run_forward(PlotParams(*fields))
        _Plot.setup_context(ctx, fields, output)
        return output

    backward = staticmethod(_Plot.backward)


class _PlotBackward(torch.autograd.Function):
    @staticmethod
    @disable_tracing
    def forward(*arguments: Any) -> tuple[Tensor, ...]:
        with skip_autograd_dispatch():
            return _plot_backward(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        """Nothing to save: there is no second derivative."""

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], *arguments: Any) -> Any:
        return _run_vmapped(
            _plot_backward, info, axes, arguments, _count_samples(arguments[0], axes[0])
        )

    backward = jvp = staticmethod(_make_unsupported_method("second derivative"))


@torch.library.register_fake(_plot, lib=_library)
def _make_fake_output(*fields: Any) -> Tensor:
    params = PlotParams(*fields)
    shape: tuple[Any, ...] = params.shape
    if params.dimension > 1 and params.output_kind != OutputKind.THRESHOLD:
        # Inductor 2.11 expands (T − 1)² in only one of two sizes that it then compares, and fails
        # an assertion. It does not expand a maximum.
        shape = (*shape[:-2], *[torch.sym_max(side, 1) for side in shape[-2:]])
    return params.x.new_empty(shape, dtype=params.dtype)


@torch.library.register_fake(_plot_backward, lib=_library)
def _make_fake_gradients(
    grad_output: Tensor, output: Tensor | None, has_parameter_gradients: bool, *fields: Any
) -> tuple[Tensor, ...]:
    params = PlotParams(*fields)
    (n, d), channels = params.x.shape[:2], params.channel_count or 1
    shapes: list[Any] = [
        params.x.shape,
        None if params.other is None else params.other.shape,
        None,
        None,
        None,
    ]
    if has_parameter_gradients:
        shapes[2:] = (n, channels, 2, 2), (n, channels, d), (n, 1, 1)
    return tuple(params.x.new_empty(shape or (n, 0)) for shape in shapes)


@disable_tracing
def _compute_output(*fields: Any) -> Tensor:
    return native_backend.run_forward(PlotParams(*fields))


@disable_tracing
def _compute_gradients(
    grad_output: Tensor, output: Tensor | None, has_parameter_gradients: bool, *fields: Any
) -> list[Tensor]:
    """Run the native backward pass. An operator returns (n, 0) tensors instead of None."""
    gradients = native_backend.run_backward(
        grad_output, output, has_parameter_gradients, PlotParams(*fields)
    )
    empty_shape = (len(grad_output), 0)
    return [fields[0].new_empty(empty_shape) if item is None else item for item in gradients]


for _device in ("CPU", "CUDA"):
    _library.impl(_plot, _compute_output, _device)
    _library.impl(_plot_backward, _compute_gradients, _device)
# The second key hands torch.func's transforms to the Function, also inside torch.compile.
for _key in ("Autograd", "FuncTorchDynamicLayerFrontMode"):
    _library.impl(_plot, _Plot.apply, _key)
    _library.impl(_plot_backward, _PlotBackward.apply, _key)
