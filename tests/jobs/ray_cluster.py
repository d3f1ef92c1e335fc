"""A head and two worker nodes on loopback. Each line of input kills a node and starts another."""

import json
import sys
from pathlib import Path

from ray.cluster_utils import Cluster


def main(folder, dashboard_port):
    started = 0

    def options():
        nonlocal started
        started += 1
        # In a shared temporary folder, one node would delete a job's files under another.
        return {
            "temp_dir": f"{folder}/{started}",
            "dashboard_agent_listen_port": 0,
            "object_store_memory": 100 << 20,
        }

    head = {
        "num_cpus": 0,
        "include_dashboard": True,
        "dashboard_port": int(dashboard_port),
        **options(),
    }
    cluster = Cluster(initialize_head=True, head_node_args=head)
    try:
        # Otherwise a job looks for its cluster among the machine's processes, and may find another.
        Path(head["temp_dir"], "ray_current_cluster").write_text(cluster.address)
        workers = [cluster.add_node(num_cpus=1, **options()) for _ in range(2)]
        print(json.dumps({"address": cluster.address}), flush=True)
        for _ in sys.stdin:
            cluster.remove_node(workers.pop(0), allow_graceful=False)
            workers.append(cluster.add_node(num_cpus=1, wait=False, **options()))
            print(json.dumps({"replaced": True}), flush=True)
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
