"""Simulate the paper's data, image it, train WS-DAN, and compare with the Bayes accuracy.

example:
  ivts demo --scenario DGP2 -o images.png
"""

import argparse

from ivts_gpu.cli.outputs import check_outputs

TEST_PER_CLASS = 1000


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scenario", default="DGP1", help="DGP1 (default), DGP2, DGP3, C1 or C2")
    parser.add_argument(
        "--per-class", type=int, default=400, help="training series (default: %(default)s)"
    )
    parser.add_argument(
        "-o", "--output", default="demo.png", help="the figure (default: %(default)s)"
    )


def run(args: argparse.Namespace) -> None:
    from ivts_gpu.data.ceiling import optimal_predict
    from ivts_gpu.data.simulation import simulate
    from ivts_gpu.plots.figure import save_figure, validate_figure_path
    from ivts_gpu.plots.images import plot_images
    from ivts_gpu.training.classifier import IntervalClassifier

    validate_figure_path(args.output)
    check_outputs([(args.output, "figure")], [])
    x, y = simulate(args.scenario, per_class=args.per_class, seed=0)
    x_test, y_test = simulate(args.scenario, per_class=TEST_PER_CLASS, seed=1)
    print(f"{args.scenario}: {len(x):,} training and {len(x_test):,} test series")
    save_figure(plot_images(x, y), args.output)
    print(f"recurrence images by class and kernel: {args.output}", flush=True)

    model = IntervalClassifier(random_state=0, verbose=True).fit(x, y)
    bayes_accuracy = (optimal_predict(args.scenario, x_test) == y_test).mean()
    print(f"test accuracy {model.score(x_test, y_test):.2%}")
    print(f"ceiling       {bayes_accuracy:.2%} (the exact likelihood, on the same series)")
