"""A real Ray cluster on loopback."""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

RAY_VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps it on loopback
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(16),
}
"""For the cluster and for whatever connects to it."""
_HEAD = """
import sys
from ray.cluster_utils import Cluster
cluster = Cluster()
for _ in range(int(sys.argv[2])):
    cluster.add_node(
        num_cpus=int(sys.argv[1]), include_dashboard=False, node_ip_address="127.0.0.1",
        object_store_memory=100_000_000,
    )
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


@contextmanager
def ray_cluster(cpus, nodes=1):
    """Gives the address. Each node has `cpus`."""
    with tempfile.TemporaryDirectory() as home:
        # Without this file Ray asks the clouds' metadata servers where it is, statistics or not.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        with subprocess.Popen(
            [sys.executable, "-c", _HEAD, str(cpus), str(nodes)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | RAY_VARIABLES | {"HOME": home},
            start_new_session=True,
        ) as head:
            try:
                address = head.stdout.readline().strip()
                assert address, "Ray did not start"
                yield address
                head.communicate(timeout=60)
            finally:
                if head.poll() is None:
                    os.killpg(head.pid, signal.SIGKILL)


def kill_node_of(worker_pid):
    """Kills every process of a worker's node, unless that is the head. Returns whether it did."""
    node = next(p for p in psutil.Process(worker_pid).parents() if p.name() == "raylet")
    assert psutil.Process() in node.parents(), "it is of another cluster"
    if "--head" in node.cmdline():
        return False
    for process in [node, *node.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    return True
