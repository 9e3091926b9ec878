"""The images as `nn.Module` layers, with a kernel, threshold and sharpness that can be learned."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypedDict, Unpack

import torch
from torch import Tensor, nn

from ivts_gpu.ops.array_interop import Array, convert_to_floats, is_cupy
from ivts_gpu.ops.dispatch import Backend
from ivts_gpu.ops.operands import Kernel, parse_kernel
from ivts_gpu.ops.params import MetricKind
from ivts_gpu.ops.validation import Norm
from ivts_gpu.utils.validation import validate_integer

from .recurrence import distance_plot, recurrence_plot

# Valid values that replace arrays on an accelerator when the other options are validated.
_PLACEHOLDERS = {"kernel": "K5", "threshold": 1.0, "sharpness": 1.0, "sweep": [1.0]}


class DistanceOptions(TypedDict, total=False):
    """The keywords of `distance_plot` that a layer forwards."""

    dimension: int
    time_delay: int
    norm: Norm
    size: int | Sequence[int] | None
    dtype: Any
    out: Array | None
    backend: Backend


class RecurrenceOptions(DistanceOptions, total=False):
    """The keywords of `recurrence_plot` that a layer forwards."""

    rate: float | Sequence[float] | None
    sweep: Array | None
    neighbour_count: int | None
    theiler_window: int
    joint: bool
    straight_through: bool


class _LearnedKernel(nn.Module):
    """K = F·Fᵀ, which is positive semi-definite for every value of the parameter F."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        matrices, metric_kinds, channel_count = parse_kernel(
            kernel, torch.empty(0, dtype=torch.float64)
        )
        values, eigenvectors = torch.linalg.eigh(matrices[0].detach().cpu())
        max_eigenvalues = values[:, 1:]
        if (
            set(metric_kinds) != {MetricKind.QUADRATIC}
            or (values < -1e-6 * max_eigenvalues).any()
            or (max_eigenvalues <= 0).any()
        ):
            raise ValueError(
                "a learned kernel must start as a non-zero, positive semi-definite matrix, such "
                f"as 'K5', got {kernel!r}"
            )
        # A zero column of F has no gradient, so K1 or K2 could never gain rank.
        factor = eigenvectors * torch.maximum(values, 1e-8 * max_eigenvalues).sqrt()[:, None, :]
        factor = factor.to(torch.get_default_device(), torch.get_default_dtype())
        self.factor = nn.Parameter(factor if channel_count else factor[0])

    def forward(self) -> Tensor:
        # Not a matmul, which autocast would round to 16 bits.
        factor = convert_to_floats(self.factor, "kernel")
        return (factor[..., :, None, :] * factor[..., None, :, :]).sum(-1)


class _LearnedPositive(nn.Module):
    """A positive value, parameterized by its logarithm."""

    def __init__(self, name: str, value: Array | None) -> None:
        super().__init__()
        initial_value = None if value is None else convert_to_floats(value, name).detach()
        if initial_value is None or not ((initial_value > 0) & initial_value.isfinite()).all():
            raise ValueError(f"a learned {name} needs a positive initial value, got {value}")
        self.log = nn.Parameter(initial_value.log().to(torch.get_default_dtype()))

    def forward(self) -> Tensor:
        return self.log.exp()


class _PlotLayer(nn.Module):
    """Stores the array-valued settings: as submodules if they are learned, else as buffers."""

    as_channels = False

    def __init__(
        self,
        function: Callable[..., Array],
        settings: dict[str, Any],
        options: Mapping[str, Any],
        learn: Collection[str],
        as_channels: bool,
    ) -> None:
        super().__init__()
        learn = [learn] if isinstance(learn, str) else learn
        if not set(learn) <= set(settings):
            raise ValueError(f"learn must be a subset of {list(settings)}, got {learn!r}")
        self.options, self.as_channels = dict(options), as_channels
        self.setting_names = tuple(settings)
        for name, value in settings.items():
            if name in learn:
                value = _LearnedKernel(value) if name == "kernel" else _LearnedPositive(name, value)
            if hasattr(value, "shape") and not isinstance(value, nn.Parameter):
                self.register_buffer(f"_{name}", convert_to_floats(value, name).detach().clone())
            else:
                setattr(self, f"_{name}", value)
        _validate_options(function, settings | self.options)

    def settings(self) -> dict[str, Any]:
        """Return the current kernel, and the threshold and sharpness of a `RecurrencePlot`."""
        values = {name: getattr(self, f"_{name}") for name in self.setting_names}
        return {name: v() if isinstance(v, nn.Module) else v for name, v in values.items()}

    def extra_repr(self) -> str:
        values = {name: self.__dict__.get(f"_{name}") for name in self.setting_names}
        values |= self.options | {"as_channels": self.as_channels or None}
        return ", ".join(f"{name}={value!r}" for name, value in values.items() if value is not None)

    def _compute_images(self, function: Callable[..., Array], x: Array, other: Array) -> Array:
        images = function(x, other=other, **self.settings(), **self.options)
        if not self.as_channels:
            return images
        return images.reshape(images.shape[0], math.prod(images.shape[1:-2]), *images.shape[-2:])


class DistancePlot(_PlotLayer):
    """Compute `distance_plot` as a layer, from series (n, d, T, 2) to images (n, d, N, N).

    Args:
        kernel: As in `distance_plot`; the initial value if it is learned.
        learn: "kernel" makes the kernel a parameter, which stays positive semi-definite.
        as_channels: Return (n, C, H, W), with the kernels and variables on one axis.
        options: The other keywords of `distance_plot`: `dimension`, `time_delay`, `norm`, `size`,
            `dtype`, `out` and `backend`.

    Raises:
        ValueError: If an option is invalid, or the kernel cannot be learned.
        TypeError: If a keyword is unknown.

    Examples:
        >>> layer = iv.DistancePlot(kernel=["K1", "K5"], learn="kernel", as_channels=True)
        >>> layer(torch.zeros(4, 3, 10, 2)).shape
        torch.Size([4, 6, 10, 10])
    """

    def __init__(
        self,
        *,
        kernel: Kernel = "K5",
        learn: Collection[str] = (),
        as_channels: bool = False,
        **options: Unpack[DistanceOptions],
    ) -> None:
        super().__init__(distance_plot, {"kernel": kernel}, options, learn, as_channels)

    def forward(self, x: Tensor, other: Tensor | None = None) -> Tensor:
        """Return the images of `x`, or its cross plots with `other`."""
        return self._compute_images(distance_plot, x, other)


class RecurrencePlot(_PlotLayer):
    """Compute `recurrence_plot` as a layer, from series (n, d, T, 2) to images (n, N, N).

    `RecurrenceTransformer` is the scikit-learn counterpart.

    Args:
        kernel: As in `recurrence_plot`; the initial value if it is learned.
        threshold: Likewise.
        sharpness: Likewise. Learning requires it.
        learn: Those of "kernel", "threshold" and "sharpness" that become parameters.
        as_channels: Return (n, C, H, W), as `nn.Conv2d` expects: channels and variables are on
            one axis, which has length 1 if there are none.
        options: The other keywords of `recurrence_plot`: `rate`, `sweep`, `neighbour_count`,
            `dimension`, `time_delay`, `norm`, `theiler_window`, `joint`, `straight_through`,
            `size`, `dtype`, `out` and `backend`.

    Raises:
        ValueError: If an option is invalid, or a setting cannot be learned.
        TypeError: If a keyword is unknown.

    Examples:
        >>> layer = iv.RecurrencePlot(sharpness=2.0, learn="kernel", as_channels=True)
        >>> torch.nn.Sequential(layer, torch.nn.Conv2d(1, 4, 3))(torch.zeros(5, 10, 2)).shape
        torch.Size([5, 4, 8, 8])
    """

    def __init__(
        self,
        *,
        kernel: Kernel = "K5",
        threshold: Array | None = None,
        sharpness: Array | None = None,
        learn: Collection[str] = (),
        as_channels: bool = False,
        **options: Unpack[RecurrenceOptions],
    ) -> None:
        if learn and sharpness is None:
            raise ValueError(
                f"learn={learn!r} requires a sharpness, as a hard image has no gradient; "
                "straight_through=True keeps the image hard"
            )
        settings = {"kernel": kernel, "threshold": threshold, "sharpness": sharpness}
        super().__init__(recurrence_plot, settings, options, learn, as_channels)

    def forward(self, x: Tensor, other: Tensor | None = None) -> Tensor:
        """Return the images of `x`, or its cross plots with `other`."""
        return self._compute_images(recurrence_plot, x, other)


def _is_on_accelerator(value: Any) -> bool:
    return is_cupy(value) or (isinstance(value, Tensor) and not value.is_cpu)


@torch.no_grad()
def _validate_options(function: Callable[..., Array], options: dict[str, Any]) -> None:
    """Call `function` on an empty CPU batch, so that it raises its errors for invalid `options`."""
    for name, value in options.items():
        if any(map(_is_on_accelerator, value if isinstance(value, list | tuple) else [value])):
            options[name] = _PLACEHOLDERS.get(name)  # the first call validates it
    if options.get("threshold") is not None:  # its shape depends on the batch
        options["threshold"] = convert_to_floats(options["threshold"], "threshold").min()
    dimension, time_delay = (
        validate_integer(name, options.get(name, 1)) for name in ("dimension", "time_delay")
    )
    x = torch.empty(0, 1, dimension * time_delay, 2, device="cpu")
    function(x, other=None, **options | {"out": None})
