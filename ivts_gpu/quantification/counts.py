"""The layout of the integer counts that each backend returns. csrc/common/lines.h defines them."""

from enum import IntEnum

from ivts_gpu.ops.params import PlotParams


class CountKind(IntEnum):
    DIAGONAL_LINES = 0
    VERTICAL_LINES = 1
    WHITE_LINES = 2
    RECURRENT_PIXELS = 3
    VALID_PIXELS = 4


def get_counts_shape(params: PlotParams) -> tuple[int, int, int]:
    """Return (image_count, len(CountKind), bin_count)."""
    sample_count, channel_count, variable_count = params.full_shape[:3]
    bin_count = max(params.row_count, params.column_count) + 1
    return sample_count * channel_count * variable_count, len(CountKind), bin_count
