"""Every private torch API that the package uses."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch.autograd import forward_ad

PLAIN_TYPES = (Tensor, torch.nn.Parameter)
# Set by `make_fx(pre_dispatch=True)`, whose modes are not on the dispatch stack.
_PRE_DISPATCH = torch._C.DispatchKey.PreDispatch
CAN_MOVE_STORAGE = hasattr(UntypedStorage, "_swap_data_ptr_")  # False on torch 2.11


def is_eager() -> bool:
    """Return True outside compilation, export, tracing, dispatch modes and `torch.func`.

    Only then may a call read a tensor's values, cache a tensor, or bypass the dispatcher.
    """
    return not (
        torch.compiler.is_compiling()
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._dispatch_tls_is_dispatch_key_included(_PRE_DISPATCH)
        or torch._C._is_tracing()
    )


def can_bypass_dispatcher(*tensors: Tensor, differentiable: bool = True) -> bool:
    """Return True if the native kernels can be called without the torch dispatcher.

    Requires eager mode, no forward-mode AD, and non-meta tensors that need no gradient.
    """
    if not is_eager() or forward_ad._current_level >= 0:
        return False
    for tensor in tensors:
        if type(tensor) not in PLAIN_TYPES or tensor.is_meta:
            return False
        if tensor.requires_grad and differentiable and torch.is_grad_enabled():
            return False
    return True


def skip_autograd_dispatch() -> AbstractContextManager[None]:
    """Return a context in which an operator call reaches its device kernel."""
    return torch._C._AutoDispatchBelowAutograd()


def move_storage(source: UntypedStorage, storage_type: type[UntypedStorage]) -> UntypedStorage:
    """Return a new CPU storage that owns the memory of `source`, which becomes empty."""
    destination: Any = storage_type(0, device="cpu")
    destination._swap_data_ptr_(source)
    return destination


def has_storage(tensor: Tensor) -> bool:
    """Return False for the batched gradients of `autograd.grad(..., is_grads_batched=True)`."""
    return torch._C._has_storage(tensor)


def is_functionalizing() -> bool:
    """Return True inside `torch.func.functionalize`, which supports no `autograd.Function`."""
    if torch.compiler.is_compiling() or not torch._C._are_functorch_transforms_active():
        return False
    functorch = torch._C._functorch
    transforms = [interpreter.key() for interpreter in functorch.get_interpreter_stack()]
    return functorch.TransformType.Functionalize in transforms


def get_current_stream_handle(device_index: int) -> int:
    """Return the current `cudaStream_t`. `current_stream().cuda_stream` is slower."""
    return torch._C._cuda_getCurrentRawStream(device_index)


def mark_constant_result[Function: Callable[..., Any]](function: Function) -> Function:
    """Apply `torch.compiler.assume_constant_result` without its slow import of Dynamo."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def disable_tracing[Function: Callable[..., Any]](function: Function) -> Function:
    """Apply `torch.compiler.disable` without its slow import of Dynamo."""
    frames: Any = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function
