"""Describe a model or a dataset or, without FILE, the backend that runs on each device.

examples:
  ivts info
  ivts info model
  ivts info data.npz
"""

import argparse
import warnings

from ivts_gpu import __version__


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", metavar="FILE", help="a model or a dataset")


def run(args: argparse.Namespace) -> None:
    if args.file is None:
        _print_backends()
        return
    from ivts_gpu.cli.description import describe_file

    print(describe_file(args.file))


def _print_backends() -> None:
    import torch

    from ivts_gpu.ops import native_backend

    print(f"ivts-gpu {__version__}, torch {torch.__version__}")
    if native_backend.module:
        built = " ".join(
            f"sm_{number}" for number in native_backend.module.cuda_architectures.split()
        )
        print(f"CPU kernels: built; using {native_backend.module.get_instruction_set()}")
        print(f"CUDA kernels: built for {built}" if built else "CUDA kernels: not built")
    else:
        print("CPU kernels: not built\nCUDA kernels: not built")

    devices = {"cpu": f"{torch.get_num_threads()} threads"}
    devices |= {
        f"cuda:{i}": torch.cuda.get_device_name(i) for i in range(torch.cuda.device_count())
    }
    for device, description in devices.items():
        with warnings.catch_warnings(action="ignore"):  # the reason is printed
            reason = native_backend.get_unavailable_reason(torch.device(device))
        print(f"{device} ({description}) runs: {f'torch, as {reason}' if reason else 'native'}")
    if len(devices) == 1:
        print(
            "cuda: torch sees no GPU" + ("" if torch.version.cuda else ", being a CPU-only build")
        )
