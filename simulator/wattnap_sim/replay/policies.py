"""The policies to compare, from the same manifests that a cluster would be given."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml
from msgspec.structs import replace

from wattnap.api.base.fields import duration_text
from wattnap.api.base.model import API_VERSION
from wattnap.api.convert import to_pool_policy
from wattnap.api.v1alpha1.policy import PolicySpec
from wattnap.api.v1alpha1.pool import PoolSpec
from wattnap.api.v1alpha1.workload import WorkloadSpec
from wattnap.core.model.policy import Policy, Strategy
from wattnap.errors import BadInputError
from wattnap.manifests.load import Resource, read_manifests
from wattnap.manifests.problems import suggestion
from wattnap.manifests.references import conflicts
from wattnap.manifests.rule_checks import require_schedules
from wattnap_sim.replay.scenario import Scenario

_BUILT_IN = Path(__file__).with_name("builtin.yaml")
_NO_LIMITS = PoolSpec.model_validate(
    {"nodeSelector": {}, "policy": "any", "minAwake": 0, "maxConcurrentSleeps": "100%"}
)


@dataclass(frozen=True)
class Candidate:
    """A policy to replay, with the YAML that would apply it to a cluster."""

    name: str
    policy: Policy
    manifest: str
    """The YAML to apply."""

    @property
    def description(self) -> str:
        """What the policy does, for a reader who does not know the strategies."""
        policy = next(iter(self.policy.values()))
        sleep = policy.sleep
        idle = "for as long as a shutdown and a boot take to pay for themselves"
        if sleep.idle_seconds is not None:
            idle = f"for {duration_text(sleep.idle_seconds)}"
        text = {
            Strategy.NEVER: "keeps idle nodes on.",
            Strategy.TIMEOUT: f"powers a node off once it has been idle {idle}.",
            Strategy.WDPM: "learns the daily curve of demand, and keeps nodes ready by it.",
            Strategy.ADAPTIVE: "forecasts work, and keeps enough nodes ready that a job waits "
            f"about {sleep.target_wait_seconds:g} s longer.",
        }[sleep.strategy]
        spares = f" Idle nodes that always stay on: {sleep.spare_nodes}." * bool(sleep.spare_nodes)
        return text + spares + " Its rules cap the nodes that are on." * bool(policy.rules)


def read_resources(paths: Sequence[Path]) -> list[Resource]:
    """Read the manifests, and add the built-in policies if the files have none."""
    manifests = read_manifests(paths)
    manifests.problems += conflicts(manifests.resources)
    manifests.raise_problems()
    if any(isinstance(resource.spec, PolicySpec) for resource in manifests.resources):
        return manifests.resources
    given = {str(resource) for resource in manifests.resources}
    built_in = read_manifests([_BUILT_IN]).resources
    return manifests.resources + [resource for resource in built_in if str(resource) not in given]


def choose(resources: Sequence[Resource], names: Sequence[str]) -> list[Resource]:
    """Return the named EnergyPolicies, or all of them if none is named."""
    policies = {r.name: r for r in resources if isinstance(r.spec, PolicySpec)}
    for name in names:
        if name not in policies:
            hint = suggestion(name, policies) or f"; there are {', '.join(policies)}"
            raise BadInputError(f"--policy: there is no EnergyPolicy {name!r}{hint}")
    return [policies[name] for name in dict.fromkeys(names or policies)]


def candidate(resource: Resource, resources: Sequence[Resource], scenario: Scenario) -> Candidate:
    """Prepare an EnergyPolicy for a replay. It is enforced on every pool, whatever its mode."""
    spec = resource.spec
    assert isinstance(spec, PolicySpec)
    require_schedules(resource, resources)
    pools = {r.name: r.spec for r in resources if isinstance(r.spec, PoolSpec)}
    models = _models(resource, spec, resources)
    model = next((each.spec for each in models if isinstance(each.spec, WorkloadSpec)), None)
    policy = {}
    for name, nodes in Counter(m.pool for m in scenario.machines if m.pool).items():
        pool = pools.get(name, _NO_LIMITS)
        zone = pool.time_zone if "time_zone" in pool.model_fields_set else scenario.trace.time_zone
        converted = to_pool_policy(pool.model_copy(update={"time_zone": zone}), spec, nodes, model)
        policy[name] = replace(converted, enforce=True)
    documents = [_document(each) for each in (*models, resource)]
    return Candidate(resource.name, policy, yaml.safe_dump_all(documents, sort_keys=False))


def _models(policy: Resource, spec: PolicySpec, resources: Sequence[Resource]) -> list[Resource]:
    name = spec.sleep.model
    found = [r for r in resources if isinstance(r.spec, WorkloadSpec) and r.name == name]
    if name and not found:
        cause = f"no WorkloadModel {name!r} in these files"
        raise BadInputError(str(policy.problem(("spec", "sleep", "model"), cause)))
    return found


def _document(resource: Resource) -> dict[str, object]:
    head = {"apiVersion": API_VERSION, "kind": resource.kind.name}
    return head | {"metadata": {"name": resource.name}, "spec": resource.node.plain()["spec"]}
