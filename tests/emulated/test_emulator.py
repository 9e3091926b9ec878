"""The emulator detects each injected fault."""

import pytest


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_emulator_accepts_correct_kernel(run_program, sanitizer):
    result = run_program(f"faults_{sanitizer}", "none")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("fault", "sanitizer", "report"),
    [
        ("missing-barrier", "thread", "data race"),
        ("missing-warp-barrier", "thread", "data race"),
        ("shared-overrun", "address", "heap-buffer-overflow"),
        ("global-overrun", "address", "heap-buffer-overflow"),
        ("unwritten-shared", "address", "a wrong result"),
        ("divergent-barrier", "address", "diverged at a barrier"),
        ("divergent-shuffle", "address", "missed a shuffle"),
        ("written-twice", "address", "written twice"),
        ("too-many-threads", "address", "outside CUDA's limits"),
        ("too-much-shared", "address", "outside CUDA's limits"),
    ],
)
def test_emulator_detects_injected_fault(run_program, fault, sanitizer, report):
    result = run_program(f"faults_{sanitizer}", fault)
    assert result.returncode != 0
    assert report in result.stderr
