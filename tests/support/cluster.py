"""A real Ray cluster of one node, on loopback."""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

RAY_VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps it on loopback
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(16),
}
"""For the cluster and for whatever connects to it."""
_HEAD = """
import sys, ray
context = ray.init(
    address="local", num_cpus=int(sys.argv[1]), include_dashboard=False, log_to_driver=False,
    _node_ip_address="127.0.0.1", object_store_memory=100_000_000, logging_level="ERROR",
)
print(context.address_info["gcs_address"], flush=True)
sys.stdin.read()
ray.shutdown()
"""


@contextmanager
def ray_cluster(cpus):
    """Gives the address."""
    with tempfile.TemporaryDirectory() as home:
        # Without this file Ray asks the clouds' metadata servers where it is, statistics or not.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        with subprocess.Popen(
            [sys.executable, "-c", _HEAD, str(cpus)],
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
