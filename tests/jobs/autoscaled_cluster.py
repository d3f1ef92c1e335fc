"""An empty head on loopback, whose real autoscaler starts each node as a set of local processes."""

import json
import os
import sys
from pathlib import Path

from ray._private.node import Node
from ray._private.parameter import RayParams
from ray.autoscaler._private.fake_multi_node.node_provider import (
    FAKE_HEAD_NODE_ID,
    FAKE_HEAD_NODE_TYPE,
    FakeMultiNodeProvider,
)
from ray.autoscaler.node_launch_exception import NodeLaunchException

_COMMANDS = (
    "initialization",
    "setup",
    "head_setup",
    "worker_setup",
    "head_start_ray",
    "worker_start_ray",
)


class Cloud(FakeMultiNodeProvider):
    def create_node_with_resources_and_labels(self, *arguments, **options):
        """A failed launch is reported as Ray's provider for AWS reports one."""
        try:
            return super().create_node_with_resources_and_labels(*arguments, **options)
        except Exception as error:
            raise NodeLaunchException("launch", str(error), sys.exc_info()) from error


def main(folder, dashboard_port, gcs_port, takes_jobs, worker):
    """`worker` is JSON: the resources of the one type of node that it can start."""
    address = f"127.0.0.1:{gcs_port}"
    config = {
        "cluster_name": "test",
        "max_workers": 1,
        "idle_timeout_minutes": 30,
        "upscaling_speed": 1,
        "provider": {
            "type": "external",
            "module": "tests.jobs.autoscaled_cluster.Cloud",
            "gcs_address": address,
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "head_node_type": FAKE_HEAD_NODE_TYPE,
        "available_node_types": {
            FAKE_HEAD_NODE_TYPE: {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "worker": {"resources": json.loads(worker), "node_config": {}, "max_workers": 1},
        },
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        **{f"{name}_commands": [] for name in _COMMANDS},
    }
    Path(folder, "cluster.json").write_text(json.dumps(config))
    os.environ.update(
        RAY_FAKE_CLUSTER="1",
        AUTOSCALER_UPDATE_INTERVAL_S="1",
        RAY_CLOUD_INSTANCE_ID=FAKE_HEAD_NODE_ID,
        RAY_OVERRIDE_NODE_ID_FOR_TESTING=FAKE_HEAD_NODE_ID,
    )
    parameters = RayParams(
        num_cpus=0,
        num_gpus=0,
        gcs_server_port=int(gcs_port),
        include_dashboard=takes_jobs == "True",
        dashboard_port=int(dashboard_port),
        dashboard_agent_listen_port=0,
        object_store_memory=100 << 20,
        # In a folder that they shared, the worker would delete the head's copy of a job's files.
        runtime_env_dir_name="head_resources",
        autoscaling_config=f"{folder}/cluster.json",
    )
    head = Node(parameters, head=True, shutdown_at_exit=False, spawn_reaper=False)
    try:
        Path(folder, "ray", "ray_current_cluster").write_text(address)
        print(json.dumps({"address": address}), flush=True)
        sys.stdin.read()
    finally:
        head.kill_all_processes(check_alive=False, allow_graceful=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
