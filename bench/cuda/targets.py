"""The speed targets for an H100, and a benchmark's figures against them."""

OURS, FILL, EAGER, COMPILED = "ours", "fill", "eager torch", "torch.compile"
CDIST, CUPY, KTHVALUE, UNFUSED = "torch.cdist", "fused CuPy", "torch kthvalue", "image, then pool"


def evaluate_target(benchmark):
    """Return the benchmark's target and its status, or None if it has no target."""
    seconds, kind, shape = benchmark["seconds"], benchmark["kind"], benchmark["shape"]
    is_memory_bound = shape["d"] == shape["dimension"] == 1

    def require_max_fill_ratio(limit):
        return f"{limit} fills", [FILL], lambda: seconds[OURS] <= limit * seconds[FILL]

    def require_speedup(factor, names):
        return f"{factor}x", names, lambda: factor * seconds[OURS] <= min(map(seconds.get, names))

    if kind == "hard" and not is_memory_bound:
        alternatives = [
            require_speedup(2, [EAGER, COMPILED, CDIST, CUPY]),
            require_max_fill_ratio(1.35),
        ]
    elif kind == "hard" and benchmark["dtype"] == "uint8":
        alternatives = [require_max_fill_ratio(1.8 if shape["length"] <= 30 else 1.35)]
    elif kind in ("hard", "distance"):
        alternatives = [require_max_fill_ratio(1.15)]
    elif kind in ("by rate", "smooth") and is_memory_bound:
        alternatives = [require_max_fill_ratio(2.5 if kind == "by rate" else 1.25)]
    elif kind == "smooth with backward" and shape["n"] <= 32:
        alternatives = [("0.2 ms", [], lambda: seconds[OURS] <= 2e-4)]
    elif kind == "smooth with backward":
        alternatives = [require_speedup(3, [COMPILED])]
    elif kind.startswith("pooled"):
        alternatives = [require_speedup(3, [UNFUSED])]
    elif kind == "quantification" and shape["length"] > 50_000:
        alternatives = [("26 ms", [], lambda: seconds[OURS] <= 0.026)]
    else:
        return None

    labels, baselines, checks = zip(*alternatives, strict=True)
    status = "not measured"
    if seconds.keys() >= {OURS}.union(*baselines):
        status = "met" if any(check() for check in checks) else "missed"
    return {"target": " or ".join(labels), "status": status}


def format_benchmark(benchmark):
    """Return a benchmark's times, ratios, target and errors as indented lines."""
    seconds = benchmark["seconds"]
    shape = ", ".join(map(str, benchmark["shape"].values()))
    options = "".join(f" {name}={value}" for name, value in benchmark["options"].items())
    times = ", ".join(f"{name} {1e3 * time:.3g}" for name, time in seconds.items())
    figures = []
    if seconds.keys() >= {OURS, FILL}:
        figures.append(f"{seconds[OURS] / seconds[FILL]:.2f} fills")
    baselines = [time for name, time in seconds.items() if name not in (OURS, FILL)]
    if baselines and OURS in seconds:
        figures.append(f"{min(baselines) / seconds[OURS]:.2f}x the fastest baseline")
    if target := evaluate_target(benchmark):
        figures.append(f"target {target['target']}: {target['status']}")
    errors = [f"  {name} failed: {error}" for name, error in benchmark["errors"].items()]
    title = f"{benchmark['kind']} ({shape}) {benchmark['dtype']}{options}, ms: {times}"
    return "\n".join([title, "  " + "; ".join(figures), *errors])
