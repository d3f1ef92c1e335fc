"""What the connected cluster's nodes offer, those that it has yet to start included."""

from collections.abc import Mapping

import ray
from ray._private.state import state as cluster_state

from benchmarks.errors import InputError
from benchmarks.runtime import Runtime
from benchmarks.suite import Resources

Shape = Mapping[str, float]


def node_shapes() -> list[Shape]:
    shapes: list[Shape] = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    # Ray has no public call for the node types that its autoscaler may start.
    config = cluster_state.get_cluster_config()
    groups = config.node_group_configs if config else ()
    return shapes + [dict(group.resources) for group in groups if group.max_count != 0]


def fit(resources: Resources, shapes: list[Shape]) -> Runtime:
    """A trial's hardware. Ray would wait forever for a request that no node can meet."""
    runtime = resources.runtime(has_gpus=any(shape.get("GPU", 0) for shape in shapes))
    offers = {(shape.get("CPU", 0), shape.get("GPU", 0)) for shape in shapes}
    if not any(cpus >= resources.cpus and gpus >= runtime.gpus for cpus, gpus in offers):
        listed = "; ".join(f"{cpus:g} CPUs and {gpus:g} GPUs" for cpus, gpus in sorted(offers))
        raise InputError(
            f"a trial asks for {resources.cpus:g} CPUs and {runtime.gpus:g} GPUs, and no node "
            f"that this cluster has or can start offers that (they have {listed}). "
            "Change `resources` in the suite."
        )
    return runtime
