"""The `ivts` command.

Each command is a module of this package with `configure(parser)` and `run(args)`. Its docstring is
its help and ends with an example. It imports heavy libraries inside `run`, so that `--help` answers
at once, and reports a user's mistake by raising ValueError or OSError.
"""

import argparse
import io
import os
import re
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from ivts_gpu import __version__
from ivts_gpu.cli.flags import convert_keywords_to_flags

COMMANDS = {
    "prepare": "turn tables of readings or bounds into a data set of windows",
    "split": "split a data set by time into a training and a test part",
    "train": "train a classifier on a labelled data set",
    "predict": "write each window's label and probabilities as CSV",
    "evaluate": "score a classifier on a labelled data set",
    "export": "write a classifier as ONNX or as a torch.export program",
    "image": "stream a data set's images into an array file",
    "quantify": "write each window's recurrence quantification measures as CSV",
    "plot": "draw intervals, images, attention or training curves",
    "demo": "simulate the paper's data, image it and classify it",
    "reproduce": "run the paper's experiments and write a report",
    "info": "show which backends were built and which will run",
}
EXAMPLE = """example:
  ivts prepare Oslo.csv Rome.csv --values TEMP --period 1D --window 30 -o data.npz
  ivts train data.npz -o model
  ivts predict model data.npz"""
# torch reports a failed allocation as a RuntimeError.
_OUT_OF_MEMORY = re.compile("can't allocate memory|not enough memory|out of memory|bad_alloc")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    args = _build_parser(argv[0] if argv else None).parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label must print in any locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(f"warning: {message}", file=sys.stderr)
            args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # The pipe is closed, as by `| head`; the flush at exit would raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not _OUT_OF_MEMORY.search(str(error)):
            raise
        message = convert_keywords_to_flags(_format_error(error), args)
        print(f"ivts {args.command}: error: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"ivts {args.command}: interrupted", file=sys.stderr)
        return 130
    return 0


def _build_parser(selected_command: str | None) -> argparse.ArgumentParser:
    verbatim = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        prog="ivts",
        description="Image and classify interval-valued time series.",
        epilog=EXAMPLE,
        formatter_class=verbatim,
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, formatter_class=verbatim)
        if name == selected_command:
            module = import_module(f"{__name__}.{name}")
            command.description = module.__doc__
            command.set_defaults(run=module.run)
            module.configure_parser(command)
    return parser


def _format_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError | RuntimeError):
        detail = str(error).partition("\n")[0].rpartition("DefaultCPUAllocator: ")[2]
        return f"out of memory; use shorter windows, smaller batches or less data. {detail}".strip()
    return str(error)
