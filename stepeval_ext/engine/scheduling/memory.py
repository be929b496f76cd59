"""How much more memory this process may use."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def spare_bytes(memory_gb: float | None) -> float:
    """Return what is left of `memory_gb`, or else of the machine, the container and `ulimit`."""
    process = psutil.Process()
    used = process.memory_info()
    if memory_gb:
        return memory_gb * 1e9 - used.rss
    spare = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        spare += _spare_in_cgroups(used.rss)
        for kind, size in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                spare.append(limit - size)
    return min(spare)


def _spare_in_cgroups(own_bytes: int) -> Iterator[int]:
    """Yield what is left under each limit. Slurm and Kubernetes may set it on a parent group."""
    for folder, limit_file, used_field in _cgroups():
        with suppress(OSError, ValueError):  # no such group here, or the limit is "max"
            limit, used = int((folder / limit_file).read_text()), own_bytes
            # The group's total usage would count cached files, which the kernel can drop.
            with suppress(OSError, KeyError):
                lines = (folder / "memory.stat").read_text().splitlines()
                used = int(dict(line.split() for line in lines)[used_field])
            yield limit - used


def _cgroups() -> Iterator[tuple[Path, str, str]]:
    lines = _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []
    for _, controllers, name in (line.split(":", 2) for line in lines):
        group = Path(name.lstrip("/"))
        for each in (group, *group.parents):
            if not controllers:  # cgroup v2
                yield _CGROUP_ROOT / each, "memory.max", "anon"
            elif "memory" in controllers.split(","):
                yield _CGROUP_ROOT / "memory" / each, "memory.limit_in_bytes", "total_rss"
