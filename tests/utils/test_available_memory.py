"""Memory limits of containers and job schedulers."""

import sys

import numpy as np
import pandas as pd
import psutil
import pytest
import torch

import ivts_gpu as iv
from ivts_gpu.utils import memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="cgroups are specific to Linux")
HEADROOM_BYTES = 100e6
# The content of /proc/self/cgroup, the file with the limit, and a file without one.
LAYOUTS = {
    "v2 container": ("0::/", "memory.max", "other/memory.max"),
    "v2 ancestor": ("0::/slurm/job/step", "slurm/job/memory.max", "slurm/job/step/memory.max"),
    "v1 container": ("5:cpu:/a\n4:memory:/docker/a", "memory/memory.limit_in_bytes", "memory.max"),
    "v1 nested": ("4:cpu,memory:/job\n0::/", "memory/job/memory.limit_in_bytes", "memory.max"),
}


@pytest.fixture(params=LAYOUTS, autouse=True)
def _mock_limited_cgroup(request, tmp_path, monkeypatch):
    entries, limited, unlimited = LAYOUTS[request.param]
    limit = psutil.Process().memory_info().rss + int(HEADROOM_BYTES)
    for name, content in {"cgroup": entries, limited: limit, unlimited: "max"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(memory, "_PROCESS_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)


def test_available_bytes_equal_the_cgroup_headroom():
    assert memory.get_available_bytes() == pytest.approx(HEADROOM_BYTES, rel=0.2)


def test_plot_rejects_a_result_over_the_cgroup_limit():
    with pytest.raises(MemoryError, match=r"0\.4 GB"):
        iv.distance_plot(torch.zeros(1, 10_000, 2))


def test_prepare_rejects_windows_over_the_cgroup_limit():
    frame = pd.DataFrame({"v": np.arange(10_000.0)})
    with pytest.raises(ValueError, match=r"0\.4 GB"):
        iv.prepare(frame, values="v", window=5000, stride=1)
