"""The operator under torch.compile, torch.export, torch.func, autocast and threads."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.autograd import forward_ad
from torch.func import functionalize, grad, hessian, jacrev, jvp, vmap
from torch.testing import assert_close

import ivts_gpu as iv
from ivts_gpu import ops
from ivts_gpu.ops.params import OutputKind
from ivts_gpu.ops.validation import build_plot_params


def expect_unsupported():
    return pytest.raises(NotImplementedError, match='backend="torch"')


@pytest.fixture(autouse=True)
def _reset_compiler():
    torch.compiler.reset()


def get_compiler_backend(backend):
    """Return the compiler to use: Inductor takes minutes on the torch backend's graph."""
    return "inductor" if backend.name == "native" else "aot_eager"


def make_smooth_loss(backend):
    return lambda x, **options: backend.recurrence_plot(x, sharpness=2.0, **options).square().sum()


@pytest.mark.parametrize(
    ("output", "options"),
    [
        (OutputKind.HARD, {"threshold": 1.0, "joint": True, "dtype": torch.uint8}),
        (OutputKind.DISTANCE, {"size": 4}),
        (OutputKind.SMOOTH, {"sweep": [1.0, 2.0], "sharpness": 2.0, "joint": True}),
        (OutputKind.THRESHOLD, {"rate": 0.3}),
    ],
)
def test_operators_pass_opcheck(native_backend, output, options):
    x = native_backend.make_series(2, 3, 9, grad=output != OutputKind.HARD)
    other = native_backend.make_series(2, 3, 7, seed=1, grad=True) if "size" in options else None
    params, _ = build_plot_params(output, x, other, "K5", 2, 1, **options)
    torch.library.opcheck(torch.ops.ivts_gpu.plot.default, tuple(params))
    if output != OutputKind.HARD:
        params = [field.detach() if torch.is_tensor(field) else field for field in params]
        result = torch.ops.ivts_gpu.plot(*params)
        saved = result if output == OutputKind.THRESHOLD else None
        for has_parameter_gradients in (False, True):
            arguments = (torch.ones_like(result), saved, has_parameter_gradients, *params)
            torch.library.opcheck(torch.ops.ivts_gpu.plot_backward.default, arguments)


def test_compile_reuses_one_graph_for_all_shapes(backend):
    def run_model(x, kernel):
        smooth = backend.recurrence_plot(
            x * 2, kernel=kernel, threshold=2.5, sharpness=2.0, dimension=2
        )
        return smooth.square() + backend.distance_plot(x, dimension=2).sum(1)

    compiled_function = torch.compile(
        run_model, fullgraph=True, dynamic=True, backend=get_compiler_backend(backend)
    )
    kernel = backend.make_tensor([[2.0, 1.0], [1.0, 1.0]]).requires_grad_()
    for n, length, stance in [(4, 11, "default"), (6, 17, "fail_on_recompile")]:
        x = backend.make_series(n, 3, length, dtype=torch.float32, grad=True)
        with torch.compiler.set_stance(stance):
            actual, expected = compiled_function(x, kernel), run_model(x, kernel)
        assert_close(actual, expected)
        assert_close(
            *[torch.autograd.grad(image.sum(), [x, kernel]) for image in (actual, expected)],
            rtol=1e-4,
            atol=1e-4,
        )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rate": [0.1, 0.3], "sharpness": 2, "straight_through": True},
        {"kernel": ["K1", "hausdorff"], "sweep": [1, 2.5], "size": 4},
        {"kernel": [[1.0, 0.2], [0.2, 3.0]], "threshold": [1.0, 2.0, 3.0], "dtype": torch.uint8},
    ],
    ids=str,
)
def test_compile_has_no_graph_break_for_any_option(backend, options):
    def compute_image(x):
        return backend.recurrence_plot(x, **options)

    compiled_function = torch.compile(
        compute_image, fullgraph=True, dynamic=True, backend=get_compiler_backend(backend)
    )
    x = backend.make_series(4, 3, 12, dtype=torch.float32)
    assert_close(compiled_function(x), compute_image(x))


def test_compile_supports_out(backend):
    x, out = backend.make_series(2, 1, 8), backend.make_tensor(torch.zeros(2, 8, 8))
    torch.compile(
        lambda: backend.recurrence_plot(x, threshold=1, out=out),
        fullgraph=True,
        backend="aot_eager",
    )()
    assert torch.equal(out, backend.recurrence_plot(x, threshold=1).float())


@pytest.mark.parametrize("strict", [False, True])
def test_export_keeps_dynamic_shapes_and_gradients(backend, strict, tmp_path):
    layer = iv.RecurrencePlot(sharpness=2.0, learn=["kernel"], backend=backend.name).to(
        backend.device
    )
    shapes = {"x": {0: torch.export.Dim.DYNAMIC, 2: torch.export.Dim.DYNAMIC}}
    example = backend.make_series(4, 3, 9, dtype=torch.float32)
    program = torch.export.export(layer, (example,), dynamic_shapes=shapes, strict=strict)
    torch.export.save(program, tmp_path / "layer.pt2")
    exported = torch.export.load(tmp_path / "layer.pt2").module()

    x = backend.make_series(5, 3, 14, dtype=torch.float32, grad=True)
    assert_close(exported(x), layer(x))
    assert_close(*[torch.autograd.grad(module(x).sum(), x) for module in (exported, layer)])


def test_vmap_batches_each_argument(backend):
    x = backend.make_series(3, 2, 2, 9)
    kernels = backend.make_tensor(
        [[[2.0, 1], [1, 1]], [[1, 0], [0, 1]], [[1, 1], [1, 3]]], torch.float64
    )
    thresholds = backend.make_tensor([1.0, 2.0, 3.0], torch.float64)
    for function, batch in [
        (backend.recurrence_plot, x),
        (backend.distance_plot, x),
        (lambda x: backend.thresholds(x, rate=[0.2, 0.5]), x),
        (lambda other: backend.distance_plot(x[0], other=other, size=3), x),
        (lambda kernel: backend.recurrence_plot(x[0], kernel=kernel, sharpness=2), kernels),
        (lambda threshold: backend.recurrence_plot(x[0], threshold=threshold), thresholds),
        (lambda sharpness: backend.recurrence_plot(x[0], sharpness=sharpness), thresholds),
    ]:
        assert_close(vmap(function)(batch), torch.stack([function(item) for item in batch]))
    assert_close(
        vmap(backend.distance_plot, in_dims=3)(x.movedim(0, 3)), vmap(backend.distance_plot)(x)
    )
    assert_close(
        vmap(vmap(backend.recurrence_plot))(x[:, :, None])[:, :, 0],
        vmap(backend.recurrence_plot)(x),
    )


def test_torch_func_gradients_match_autograd(backend):
    x, loss = backend.make_series(3, 2, 8, grad=True), make_smooth_loss(backend)
    (expected,) = torch.autograd.grad(loss(x), x)
    assert expected.any()
    assert_close(grad(loss)(x), expected)
    assert_close(vmap(grad(loss))(x[:, None])[:, 0], expected)
    assert_close(grad(lambda x: vmap(loss)(x[:, None]).sum())(x), expected)
    assert_close(torch.autograd.grad(vmap(loss)(x[:, None]).sum(), x)[0], expected)
    jacobian = torch.autograd.functional.jacobian(backend.distance_plot, x[:1])
    assert_close(jacrev(backend.distance_plot)(x[:1]), jacobian)
    assert_close(
        torch.autograd.functional.jacobian(backend.distance_plot, x[:1], vectorize=True), jacobian
    )


def test_compile_supports_per_sample_kernel_gradients(backend):
    x, kernel = backend.make_series(3, 1, 2, 8), backend.make_tensor(torch.eye(2), torch.float64)
    per_sample = vmap(
        grad(lambda k, x: make_smooth_loss(backend)(x, kernel=k, threshold=1.0)), (None, 0)
    )
    expected = per_sample(kernel, x)
    assert expected.all()
    assert_close(
        torch.compile(per_sample, fullgraph=True, backend="aot_eager")(kernel, x), expected
    )


@pytest.mark.filterwarnings("error:Dynamo does not know how to trace")
def test_native_backend_rejects_forward_mode_and_second_derivatives(native_backend):
    x, loss = native_backend.make_series(1, 1, 5, grad=True), make_smooth_loss(native_backend)
    with expect_unsupported():
        jvp(loss, (x.detach(),), (torch.ones_like(x),))
    with forward_ad.dual_level(), expect_unsupported():
        loss(forward_ad.make_dual(x.detach(), torch.ones_like(x)))
    with expect_unsupported():
        hessian(loss)(x)
    with expect_unsupported():
        grad(lambda x: grad(loss)(x).sum())(x)
    # A constant grad_output must not hide that the gradient depends on x.
    (first,) = torch.autograd.grad(native_backend.distance_plot(x).sum(), x, create_graph=True)
    with expect_unsupported():
        first.square().sum().backward()
    forward = torch.compile(lambda x: jvp(loss, (x,), (x,)), backend="aot_eager")
    with pytest.raises(Exception, match='backend="torch"'):
        forward(x.detach())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_computes_in_float32(backend, dtype):
    x = backend.make_series(2, 2, 12).to(dtype).requires_grad_()
    layer = iv.RecurrencePlot(sharpness=2, learn=["kernel"], size=5, backend=backend.name).to(
        backend.device
    )
    with torch.autocast(backend.device, dtype):
        actual = layer(x)
    assert_close(actual, layer(x.float()), rtol=0, atol=0)
    assert torch.autograd.grad(actual.sum(), x)[0].dtype == dtype


def test_inference_mode_does_not_cache_inference_tensors(backend):
    x = backend.make_series(2, 1, 8, grad=True)
    options = {"threshold": 1.2345, "sharpness": 6.789}
    with torch.inference_mode():
        inferred = backend.recurrence_plot(x, **options)
        backend.recurrence_plot(x, **options, out=torch.empty_like(inferred))
    image = backend.recurrence_plot(x, **options)
    image.sum().backward()
    assert torch.equal(image, inferred)


def test_functionalize_uses_the_torch_backend():
    x = torch.randn(2, 2, 9, 2, generator=torch.Generator().manual_seed(0))

    def compute_loss(x, backend="auto"):
        return iv.recurrence_plot(x, sharpness=2.0, backend=backend).sum()

    assert_close(functionalize(grad(compute_loss))(x), grad(compute_loss)(x))
    with pytest.raises(RuntimeError, match="functionalize"):
        functionalize(compute_loss)(x, "native")


def test_negative_views_are_resolved(backend):
    x = backend.make_series(2, 1, 9, grad=True)
    image = backend.distance_plot(x, other=torch._neg_view(x.detach()))
    assert_close(image, backend.distance_plot(x, other=-x.detach()))
    ones = torch.ones_like(image)
    actual, expected = [
        torch.autograd.grad(image, x, weights, retain_graph=True)
        for weights in (torch._neg_view(ones), -ones)
    ]
    assert_close(actual, expected)


@pytest.mark.filterwarnings("error:Dynamo does not know how to trace")
def test_dynamo_does_not_trace_the_native_launch(native_backend):
    """After a graph break, Dynamo compiles the frames that eager code calls."""
    x = native_backend.make_series(2, 1, 9)
    run_eagerly = torch.compiler.disable(
        lambda: ops.native_backend.run_forward(params), recursive=False
    )
    params, _ = build_plot_params(OutputKind.DISTANCE, x, None, "K5", 1, 1)
    assert_close(
        torch.compile(lambda: run_eagerly(), backend="eager")(), native_backend.distance_plot(x)
    )


def test_export_accepts_an_explicit_length_range_with_lags(native_backend):
    class Model(torch.nn.Module):
        def forward(self, x):
            return native_backend.distance_plot(x, dimension=2) + x[:, :, 1:, :1]

    shapes = {"x": {2: torch.export.Dim("length", min=4, max=99)}}
    program = torch.export.export(
        Model(), (native_backend.make_series(2, 2, 9),), dynamic_shapes=shapes
    )
    x = native_backend.make_series(2, 2, 13)
    assert_close(program.module()(x), Model()(x))


def test_meta_tensors_propagate_shapes_and_dtypes(backend):
    x = torch.empty(10**6, 3, 1000, 2, device="meta", requires_grad=True)
    image = backend.recurrence_plot(x, dimension=3, kernel=["K1", "K2"], dtype=torch.uint8)
    assert (image.shape, image.dtype, image.is_meta) == ((10**6, 2, 998, 998), torch.uint8, True)
    backend.recurrence_plot(x, sharpness=1, size=64).sum().backward()
    assert x.grad.shape == x.shape


def test_default_device_does_not_affect_the_call(backend):
    x = backend.make_series(2, 2, 8)
    with torch.device("meta"):
        actual = backend.recurrence_plot(x, kernel="K3", rate=0.1234)
    assert torch.equal(actual, backend.recurrence_plot(x, kernel="K3", rate=0.1234))


def test_operator_runs_in_forked_dataloader_workers(backend):
    x = backend.make_series(4, 8, 1, 150).cpu()
    expected = [backend.recurrence_plot(batch) for batch in x]  # starts this process's thread pool
    loader = torch.utils.data.DataLoader(
        x,
        batch_size=None,
        collate_fn=backend.recurrence_plot,
        num_workers=2,
        multiprocessing_context="fork",
        timeout=60,
    )
    assert_close(list(loader), expected)


def test_operator_is_thread_safe(backend):
    def run_forward_and_backward(seed):
        x = backend.make_series(8, 2, 100, dtype=torch.float32, seed=seed, grad=True)
        return backend.recurrence_plot(x), torch.autograd.grad(make_smooth_loss(backend)(x), x)

    with ThreadPoolExecutor(4) as pool:
        assert_close(
            list(pool.map(run_forward_and_backward, range(8))),
            list(map(run_forward_and_backward, range(8))),
        )


def test_operator_imports_only_torch_and_numpy():
    program = """
import sys, numpy, torch
before = set(sys.modules)
import ivts_gpu as iv
iv.RecurrencePlot(sharpness=2)(torch.randn(2, 9, 2, requires_grad=True)).sum().backward()
iv.recurrence_plot(numpy.zeros((2, 9, 2)))
new = {name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names
print(*sorted(new - {"torch", "numpy"}), torch.cuda.is_initialized())
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout.split() == ["ivts_gpu", "False"], result.stderr


def test_auto_backend_exports_to_onnx():
    reference = pytest.importorskip("onnx.reference")
    x = torch.randn(2, 1, 9, 2, generator=torch.Generator().manual_seed(0))
    layer = iv.DistancePlot().eval()
    model = torch.onnx.export(layer, (x,), verbose=False).model_proto
    (actual,) = reference.ReferenceEvaluator(model).run(None, {"x": x.numpy()})
    assert_close(torch.from_numpy(actual), layer(x))
