"""Validation of the `device` parameter."""

from typing import Any

import torch


def choose_device(device: Any) -> torch.device:
    """Return `device` as a torch.device; "auto" is the current GPU, or else the CPU."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    message = f"`device` must be 'auto', 'cpu', 'cuda' or 'cuda:N', got {device!r}"
    try:
        parsed = torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise ValueError(message) from error
    if parsed.type == "cpu":
        return parsed
    if parsed.type != "cuda" or (parsed.index or 0) >= torch.cuda.device_count():
        raise ValueError(f"{message} (torch finds {torch.cuda.device_count()} GPUs)")
    return torch.device("cuda", torch.cuda.current_device()) if parsed.index is None else parsed
