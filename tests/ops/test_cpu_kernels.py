"""CPU code paths of large inputs: threads, non-temporal stores, buffer reuse and signals."""

import copy
import pickle
import random
import signal
import subprocess
import sys
from multiprocessing.reduction import ForkingPickler
from unittest import mock

import pytest
import torch

import ivts_gpu as iv
from ivts_gpu.ops import allocator, native_backend
from ivts_gpu.ops.params import OutputKind
from ivts_gpu.ops.validation import build_plot_params
from tests.backends import NARROW_ISA_BACKENDS, create_backend

pytestmark = pytest.mark.skipif(not native_backend.module, reason="the native module is not built")
NON_TEMPORAL_MIN_BYTES = 31 << 20  # should_use_non_temporal_stores in csrc/cpu/dispatch.cpp
LARGE_BATCH = torch.randn(
    400, 150, 2, generator=torch.Generator().manual_seed(0)
)  # 36 MB of images


@pytest.fixture(params=["native-cpu", *NARROW_ISA_BACKENDS])
def cpu_backend(request):
    return create_backend(request)


@pytest.fixture
def set_thread_count():
    previous_count = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(previous_count)


OUTPUT_KINDS = {
    "uint8": ("recurrence_plot", {"threshold": 2.0, "dtype": torch.uint8}),
    "float16 with lags": (
        "recurrence_plot",
        {"threshold": 3.0, "dimension": 3, "dtype": torch.float16},
    ),
    "sweep": ("recurrence_plot", {"sweep": [1.0, 2.0, 3.0], "dtype": torch.float32}),
    "float64 by rate": ("recurrence_plot", {"dtype": torch.float64}),
    "distances": ("distance_plot", {}),
    "distances with lags": ("distance_plot", {"dimension": 5}),
}


@pytest.mark.parametrize("kind", OUTPUT_KINDS)
@pytest.mark.parametrize("length", [13, 151])
def test_non_temporal_stores_match_reference_and_stay_in_bounds(
    cpu_backend, set_thread_count, kind, length
):
    set_thread_count(3)
    name, options = OUTPUT_KINDS[kind]
    small_batch = cpu_backend.make_series(7, 1, length, dtype=torch.float32)
    expected = getattr(cpu_backend, name)(small_batch, **options)
    repeat_count = NON_TEMPORAL_MIN_BYTES // expected.nbytes + 1
    buffer = torch.full((expected.numel() * repeat_count + 200,), 7, dtype=expected.dtype)
    out = buffer[101:-99].view(-1, *expected.shape[1:])
    getattr(cpu_backend, name)(small_batch.repeat(repeat_count, 1, 1, 1), **options, out=out)
    assert torch.equal(
        out.unflatten(0, (repeat_count, -1)), expected.expand(repeat_count, *expected.shape)
    )
    assert (torch.cat([buffer[:101], buffer[-99:]]) == 7).all()


@pytest.mark.parametrize("kind", OUTPUT_KINDS)
@pytest.mark.parametrize(("sample_count", "length"), [(1, 701), (3, 257), (50, 67), (3000, 9)])
def test_forward_is_independent_of_the_thread_count(
    cpu_backend, set_thread_count, kind, sample_count, length
):
    name, options = OUTPUT_KINDS[kind]
    x, results = cpu_backend.make_series(sample_count, 2, length, dtype=torch.float32), []
    for thread_count in (1, 2, 5):
        set_thread_count(thread_count)
        results.append(getattr(cpu_backend, name)(x, **options))
    assert all(torch.equal(result, results[0]) for result in results)


@pytest.mark.parametrize("seed", range(12))
def test_shared_lag_sums_match_the_torch_backend(cpu_backend, set_thread_count, seed):
    rng = random.Random(seed)
    set_thread_count(rng.randint(1, 3))
    options = {"dimension": rng.choice([3, 5, 8, 11, 16]), "time_delay": rng.choice([1, 2, 7])}
    dtype = rng.choice([torch.float32, torch.float64])
    x, other = (
        cpu_backend.make_series(2, 2, rng.randint(200, 400), dtype=dtype, seed=s) for s in range(2)
    )
    x[0, 0, rng.randrange(200)] = torch.nan
    options["other"] = rng.choice([None, other])

    distance = cpu_backend.distance_plot(x, **options)
    expected = iv.distance_plot(x, **options, backend="torch")
    torch.testing.assert_close(distance, expected, equal_nan=True)
    thresholds = cpu_backend.thresholds(x, rate=[0.3, 0.7], **options)
    torch.testing.assert_close(
        thresholds, iv.thresholds(x, rate=[0.3, 0.7], **options, backend="torch")
    )
    recurrent_mask = (distance[:, None] <= thresholds[..., None, None]).all(2)
    assert torch.equal(
        cpu_backend.recurrence_plot(x, threshold=thresholds, **options, dtype=torch.bool),
        recurrent_mask,
    )


@pytest.mark.parametrize("seed", range(3))
def test_small_image_kernel_matches_thresholded_distances(cpu_backend, set_thread_count, seed):
    rng = random.Random(seed)
    set_thread_count(seed + 1)
    for row_count in range(1, 35):
        n, d = rng.randint(16, 99), rng.randint(1, 3)
        dimension, time_delay = rng.choice([1, 1, rng.randint(2, 9)]), rng.randint(1, 5)
        dtype, span = rng.choice([torch.float32, torch.float64]), (dimension - 1) * time_delay
        x = cpu_backend.make_series(n, d, row_count + span, dtype=dtype, seed=row_count).round(
            decimals=1
        )
        x[rng.randrange(n), 0, rng.randrange(row_count), 1] = torch.inf
        other = cpu_backend.make_series(n, d, rng.randint(1, 33) + span, dtype=dtype)
        options = {
            "kernel": rng.choice(["K1", "K5", "hausdorff", [[1, 2], [2, 1]], [[1, 0], [0, 3]]]),
            "other": rng.choice([None, None, other]),
            "dimension": dimension,
            "time_delay": time_delay,
        }
        thresholds = cpu_backend.thresholds(x, rate=0.5, **options)
        recurrent_mask = cpu_backend.distance_plot(x, **options) <= thresholds[..., None, None]
        options |= {
            "threshold": thresholds,
            "dtype": rng.choice([torch.bool, torch.float16, dtype]),
        }
        assert torch.equal(
            cpu_backend.recurrence_plot(x, joint=False, **options).bool(), recurrent_mask
        )
        assert torch.equal(cpu_backend.recurrence_plot(x, **options).bool(), recurrent_mask.all(1))


def test_backward_is_independent_of_the_thread_count(cpu_backend, set_thread_count):
    x, gradients = cpu_backend.make_series(2, 2, 301, dtype=torch.float32, grad=True), []
    for thread_count in (1, 3):
        set_thread_count(thread_count)
        gradients += torch.autograd.grad(
            cpu_backend.recurrence_plot(x, sharpness=2).square().sum(), x
        )
    assert torch.equal(*gradients)


@pytest.mark.skipif(sys.platform != "linux", reason="buffers are cached only on Linux")
def test_allocator_reuses_freed_buffer():
    iv.release_memory()
    # Equal addresses would prove nothing: a new buffer often gets the previous one's.
    with mock.patch.object(allocator, "check_available_memory") as check_new_buffer:
        expected = iv.distance_plot(LARGE_BATCH).clone()
        assert iv.distance_plot(2 * LARGE_BATCH.numpy()).flags.writeable
        assert torch.equal(iv.distance_plot(LARGE_BATCH), expected)
    assert check_new_buffer.call_count == 1


def test_large_result_has_no_stale_storage():
    iv.distance_plot(LARGE_BATCH)
    result = iv.distance_plot(LARGE_BATCH[1:])
    assert 0 < len(pickle.dumps(result.untyped_storage())) - result.nbytes < 4096


def test_large_result_is_resizable():
    iv.distance_plot(LARGE_BATCH).numpy()  # makes that storage non-resizable
    for _ in range(2):
        result = iv.distance_plot(LARGE_BATCH)
        expected = result.clone()
        assert torch.equal(result.resize_(len(result) + 1, *result.shape[1:])[:-1], expected)
        del result


@pytest.mark.parametrize("serialize", [pickle.dumps, ForkingPickler.dumps])
def test_large_result_survives_serialization_and_reuse(serialize):
    expected = iv.distance_plot(LARGE_BATCH).clone()
    restored = pickle.loads(serialize(iv.distance_plot(LARGE_BATCH)))
    copied = copy.deepcopy(iv.distance_plot(LARGE_BATCH))
    iv.distance_plot(2 * LARGE_BATCH)
    assert torch.equal(restored, expected)
    assert torch.equal(copied, expected)


@pytest.mark.parametrize(
    "make_view", [lambda t: t[5:7], lambda t: t.numpy()[5:7], lambda t: torch.from_dlpack(t[5:7])]
)
def test_allocator_does_not_reuse_a_buffer_with_a_live_view(make_view):
    view = make_view(iv.distance_plot(LARGE_BATCH))
    iv.recurrence_plot(LARGE_BATCH)
    assert torch.equal(torch.as_tensor(view), iv.distance_plot(LARGE_BATCH[5:7]))


def test_plan_cache_key_includes_shape_and_option_types(cpu_backend):
    x = cpu_backend.make_series(2, 2, 9)
    for series in (x, x.flip(2), x.float(), x[:1]):
        assert torch.equal(
            cpu_backend.recurrence_plot(series), iv.recurrence_plot(series, backend="torch")
        )
    cpu_backend.distance_plot(x, dimension=1)
    for equal_to_one in (True, 1.0):
        with pytest.raises(TypeError, match="integer"):
            cpu_backend.distance_plot(x, dimension=equal_to_one)


def run_python(program):
    preamble = "import resource, psutil, torch, ivts_gpu as iv\nprocess = psutil.Process()\n"
    result = subprocess.run(
        [sys.executable, "-c", preamble + program], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/self/status")
def test_peak_memory_equals_the_result_and_is_released():
    program = """
x = torch.randn(1000, 4, 150, 2)
iv.recurrence_plot(x[:2])
open("/proc/self/clear_refs", "w").write("5")
before = process.memory_info().rss
size = iv.recurrence_plot(x).nbytes
peak = 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
iv.release_memory()
print((peak - before) / size, (process.memory_info().rss - before) / size)
"""
    peak, retained = map(float, run_python(program).split())
    assert 0.9 < peak < 1.1
    assert retained < 0.1


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_allocator_raises_memory_error_above_rlimit():
    program = """
x = torch.randn(10, 10_000, 2)
resource.setrlimit(resource.RLIMIT_AS, (process.memory_info().vms + 2**30, resource.RLIM_INFINITY))
try:
    iv.recurrence_plot(x)
except MemoryError as error:
    print(error, iv.recurrence_plot(x[:1], threshold=1, size=8).shape)
"""
    stdout = run_python(program)
    assert "4.0 GB" in stdout
    assert "[1, 8, 8]" in stdout


@pytest.mark.parametrize("dimension", [1, 8])
@pytest.mark.parametrize("function", ["recurrence_plot", "distance_plot", "backward"])
def test_signal_interrupts_a_long_call(cpu_backend, function, dimension):
    """Each call has 10¹² pairs, which would take minutes."""
    x = cpu_backend.make_series(1, 1, 10**6, dtype=torch.float32)

    def raise_timeout(*_):
        raise TimeoutError

    def run_call():
        if function != "backward":
            return getattr(cpu_backend, function)(x, size=4, dimension=dimension)
        params, _ = build_plot_params(OutputKind.DISTANCE, x, None, "K5", dimension, 1, size=4)
        return native_backend.run_backward(x.new_ones(params.shape), None, False, params)

    previous_handler = signal.signal(signal.SIGALRM, raise_timeout)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        with pytest.raises(TimeoutError) as raised:
            run_call()
    finally:
        signal.signal(signal.SIGALRM, previous_handler)
    assert "call_on_device" in [entry.name for entry in raised.traceback]
