"""Wattnap's own image, as the chart's pod under a real kubelet."""

import os

import pytest

from support.guests import slowly
from support.lab_checks import is_ready

pytestmark = pytest.mark.skipif(
    not os.environ.get("WATTNAP_LAB_IMAGE"), reason="needs the image: make test-vm-image"
)


def test_the_pod_passes_its_probes_and_logs_in_from_inside_the_cluster(site):
    slowly(lambda: is_ready(site.operator_pod()))
    pod = site.operator_pod()
    assert pod["status"]["containerStatuses"][0]["containerID"].startswith("containerd://")
    lease = site.lab.api("GET", "/apis/coordination.k8s.io/v1/namespaces/wattnap-system/leases")
    (holder,) = (item["spec"]["holderIdentity"] for item in lease["items"])
    assert holder.startswith(pod["metadata"]["name"])
    assert "KUBECONFIG" not in site.in_operator("env").stdout


def test_it_runs_as_its_own_user_without_capabilities_on_a_read_only_root(site):
    status = site.in_operator("cat", "/proc/1/status").stdout
    fields = {line.split()[0]: line.split()[1:] for line in status.splitlines()}
    assert fields["Uid:"] == fields["Gid:"] == ["65532"] * 4
    assert int(fields["CapBnd:"][0], 16) == 0
    assert (fields["NoNewPrivs:"], fields["Seccomp:"]) == (["1"], ["2"])
    assert "Read-only file system" in site.in_operator("touch", "/var/tmp/a", check=False).stderr
    assert site.in_operator("touch", "/tmp/a", check=False).returncode == 0
