"""Runs a Ray cluster of two nodes on loopback, and writes its address and the second raylet's process id."""

import json
import signal
import sys
from pathlib import Path
from unittest.mock import patch

from ray.cluster_utils import Cluster

# The API server would ask cloud metadata addresses where it is running.
with patch("ray._private.node.Node.start_api_server"):
    cluster = Cluster(initialize_head=True, head_node_args={"include_dashboard": False})
    second = cluster.add_node()
raylet = second.all_processes["raylet"][0].process.pid
written = Path(sys.argv[1]).with_suffix(".part")
written.write_text(json.dumps([cluster.address, raylet]))
written.rename(sys.argv[1])
signal.pause()
