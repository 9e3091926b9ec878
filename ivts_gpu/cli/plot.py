"""Draw intervals, images, attention or training curves.

`ivts evaluate --plot` draws the confusion matrix.

examples:
  ivts plot intervals weather.npz --window 0 12 -o bands.png
  ivts plot images weather.npz --kernel K1 K5 --rate 0.2 -o images.png
  ivts plot attention model test.npz --window 3 -o attention.png
  ivts plot training model -o curves.png
"""

import argparse

import ivts_gpu as iv
from ivts_gpu.cli.imaging_options import add_imaging_options, get_imaging_options
from ivts_gpu.cli.inference import add_model_and_data, load_model_and_data
from ivts_gpu.cli.outputs import check_outputs

PLOTS = {
    "intervals": "windows as bands",
    "images": "recurrence images by window and kernel",
    "attention": "the model's attention over one window",
    "training": "the metrics of each epoch",
}


def configure_parser(parser: argparse.ArgumentParser) -> None:
    subparsers = parser.add_subparsers(dest="plot", required=True, metavar="PLOT")
    for name, summary in PLOTS.items():
        subparser = subparsers.add_parser(name, help=summary, description=f"Draw {summary}.")
        add = subparser.add_argument
        add("-o", "--output", required=True, metavar="FILE.png", help="or .svg, .pdf")
        if name == "training":
            add("model", metavar="MODEL")
        elif name == "attention":
            add_model_and_data(subparser)
            add("--window", type=int, default=0, metavar="INDEX", help="(default: 0)")
        else:
            add("data", metavar="DATA.npz")
            add("--window", type=int, nargs="+", metavar="INDEX", help="(default: one per class)")
        if name == "images":
            add_imaging_options(subparser)


def run(args: argparse.Namespace) -> None:
    from ivts_gpu.plots.figure import save_figure, validate_figure_path

    validate_figure_path(args.output)
    check_outputs([(args.output, "figure")], [vars(args).get("model"), vars(args).get("data")])
    match args.plot:
        case "intervals":
            figure = iv.plots.plot_intervals(iv.Dataset.load(args.data), window=args.window)
        case "images":
            options = get_imaging_options(args)
            figure = iv.plots.plot_images(iv.Dataset.load(args.data), window=args.window, **options)
        case "attention":
            figure = iv.plots.plot_attention(*load_model_and_data(args), window=args.window)
        case _:
            figure = iv.plots.plot_history(iv.IntervalClassifier.load(args.model, "cpu"))
    save_figure(figure, args.output)
    print(f"wrote {args.output}")
