"""The native module, which csrc/bindings.cpp defines."""

from torch import Tensor

from .ops.params import PlotParams

max_lane_count: int
cuda_architectures: str

class ParsedParams:
    def __init__(self, params: PlotParams, /) -> None: ...

def run_forward(
    device_index: int,
    stream: int,
    thread_count: int,
    params: ParsedParams,
    x: Tensor,
    threshold: Tensor | None,
    output_address: int,
    scalar_type: int,
    /,
) -> None: ...
def run_backward(
    device_index: int,
    stream: int,
    thread_count: int,
    params: ParsedParams,
    x: Tensor,
    grad_output: Tensor,
    sums: Tensor,
    /,
) -> None: ...
def run_line_counts(
    device_index: int,
    stream: int,
    thread_count: int,
    params: ParsedParams,
    x: Tensor,
    counts_address: int,
    measures_address: int,
    min_diagonal_length: int,
    min_vertical_length: int,
    /,
) -> None: ...
def probe_device(device_index: int, /) -> str | None: ...
def compute_field(
    kind: int,
    x: Tensor,
    edges: Tensor | None,
    edge_count: int,
    output: Tensor,
    thread_count: int,
    /,
) -> None: ...
def compute_pairwise(
    x: Tensor, y: Tensor, kernel: Tensor, metric_kind: int, output: Tensor, thread_count: int, /
) -> None: ...
def list_instruction_sets() -> list[str]: ...
def get_instruction_set() -> str: ...
def set_instruction_set(name: str, /) -> None: ...
