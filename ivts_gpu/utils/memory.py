"""The host memory that this process can still allocate."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_PROCESS_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def get_available_bytes() -> int:
    """Return the minimum that the OS, the cgroups and RLIMIT_AS leave to this process."""
    import psutil  # on first use, as the op depends on torch and NumPy alone

    process = psutil.Process()
    usage = process.memory_info()
    candidates = [psutil.virtual_memory().available]
    if psutil.LINUX:
        candidates += [limit - usage.rss for limit in _read_cgroup_limits()]
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            candidates.append(limit - usage.vms)
    return min(candidates)


def _read_cgroup_limits() -> Iterator[int]:
    """Yield the memory limits of this process's cgroup and its ancestors, in cgroup v1 and v2."""
    entries = _PROCESS_CGROUPS.read_text().splitlines() if _PROCESS_CGROUPS.exists() else []
    for _, controllers, name in (entry.split(":", 2) for entry in entries):
        if not controllers:
            root, file_name = _CGROUP_ROOT, "memory.max"
        elif "memory" in controllers.split(","):
            root, file_name = _CGROUP_ROOT / "memory", "memory.limit_in_bytes"
        else:
            continue
        cgroup = Path(name.lstrip("/"))
        for directory in (cgroup, *cgroup.parents):
            # A container mounts only its own cgroup, as the root. An unset limit is "max".
            with suppress(OSError, ValueError):
                yield int((root / directory / file_name).read_text())
