"""What the cluster's autoscaler does about a request that no running node can meet.

Ray tells a driver nothing of the node types that it may start, under `ray up` or KubeRay. So we
make the request and read the autoscaler's status, as `ray status` does. A cluster of fixed size
has an autoscaler too, which starts nothing. There is no public call for any of this.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from ray._private.ray_constants import DEBUG_AUTOSCALING_STATUS
from ray.autoscaler.v2.utils import is_autoscaler_v2
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply  # type: ignore[attr-defined]
from ray.experimental.internal_kv import internal_kv_get_gcs_client

type Request = Mapping[str, float]
"""Ray's resources by name, without those of which none is wanted."""
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Response:
    starting: frozenset[str] = frozenset()
    """The types of the nodes that are on their way."""
    failure: str = ""
    """Why a node did not start."""
    is_unmet: bool = False
    """Whether the autoscaler has seen the request, and found no node for it."""

    @property
    def is_refusal(self) -> bool:
        return self.is_unmet and not self.starting and not self.failure


def response_to(request: Request) -> Response:
    return (_of_version_2 if is_autoscaler_v2() else _of_version_1)(request)


def _of_version_2(request: Request) -> Response:
    reply = internal_kv_get_gcs_client().get_cluster_status(timeout_s=_TIMEOUT_SECONDS)
    state = GetClusterStatusReply.FromString(reply).autoscaling_state
    coming = [*state.pending_instance_requests, *state.pending_instances]
    failures = [f"{one.ray_node_type_name}: {one.reason}" for one in state.failed_instance_requests]
    gangs = [one for gang in state.infeasible_gang_resource_requests for one in gang.requests]
    unmet = [dict(one.resources_bundle) for one in (*state.infeasible_resource_requests, *gangs)]
    starting = frozenset(one.ray_node_type_name for one in coming)
    return Response(starting, failures[-1] if failures else "", request in unmet)


def _of_version_1(request: Request) -> Response:
    stored = internal_kv_get_gcs_client().internal_kv_get(
        DEBUG_AUTOSCALING_STATUS.encode(), None, timeout=_TIMEOUT_SECONDS
    )
    status = json.loads(stored or "{}")
    if not (report := status.get("autoscaler_report")):
        return Response()
    starting = {*report["pending_launches"], *(node[1] for node in report["pending_nodes"])}
    failures = [f"{kind}: it failed as it was set up" for _, kind in report["failed_nodes"]]
    for kind, record in report["node_availability_summary"]["node_availabilities"].items():
        if cause := record["unavailable_node_information"]:
            failures.append(f"{kind}: {cause['description']}")
    load = status["load_metrics_report"]
    unmet = [wanted for wanted, _ in load["resource_demand"]]
    unmet += [wanted for group, _ in load["pg_demand"] for wanted, _ in group["bundles"]]
    return Response(frozenset(starting), failures[-1] if failures else "", request in unmet)
