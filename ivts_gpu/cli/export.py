"""Export a model as a standalone program from series to probabilities.

The output's extension selects the format: .onnx, or .pt2 for torch.export.load. The input is
(batch, variables, length, 2), and the batch size is dynamic.

example:
  ivts export model -o model.onnx
"""

import argparse

from ivts_gpu.cli.outputs import check_outputs


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("-o", "--output", required=True, metavar="FILE.onnx", help="or FILE.pt2")
    parser.add_argument("--length", type=int, help="steps in a series (default: as in training)")
    parser.add_argument("--dtype", default="float32", help="of the input: float32 or float64")


def run(args: argparse.Namespace) -> None:
    from ivts_gpu.training.classifier import IntervalClassifier

    check_outputs([(args.output, "exported model")], [args.model])
    model = IntervalClassifier.load(args.model, "cpu")
    model.export(args.output, args.length, args.dtype)
    variable_count, length = model.shape_
    print(
        f"wrote {args.output}: series (batch, {variable_count}, {args.length or length}, 2) to "
        f"probabilities (batch, {len(model.classes_)})"
    )
