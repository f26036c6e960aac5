"""Runs a Ray instance on loopback until standard input closes. Prints its address first."""

import sys
from unittest import mock

import ray

# Ray's dashboard process calls cloud metadata addresses, whatever is set. No task needs it.
with mock.patch("ray._private.node.Node.start_api_server"):
    context = ray.init(
        address="local", num_cpus=2, include_dashboard=False, object_store_memory=10**8
    )
print(context.address_info["gcs_address"], flush=True)
sys.stdin.read()
ray.shutdown()
