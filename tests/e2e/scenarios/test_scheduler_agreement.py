"""The first cases of `wattnap bench fit`: the operator's verdict on whether a pod fits a node,
against the real kube-scheduler's."""

import pytest

from wattnap.controllers.state.node_fit import NodeFit
from wattnap_sim.lab.lab import Lab
from wattnap_sim.studies.benchmarks.fit.clusters import machines
from wattnap_sim.studies.benchmarks.fit.run import FILTERS, compare, disagrees, refused_by

CASES = 200


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab.up(tmp_path_factory.mktemp("lab"), machines=machines(), operator=False) as lab:
        yield lab


async def test_wattnap_and_the_scheduler_agree_on_which_pods_fit(lab):
    outcomes = await compare(lab, CASES, 0, NodeFit, print)

    assert [each.pod.key for each in outcomes if disagrees(each)] == []
    refused = [each for each in outcomes if each.refusal is not None]
    assert CASES / 4 < len(refused) < CASES * 3 / 4
    # An older Kubernetes is given other cases, and none with devices.
    if any("resourceClaims" in each.manifest["spec"] for each in outcomes):
        assert set(map(refused_by, refused)) == set(FILTERS)
