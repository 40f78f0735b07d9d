"""A kubeconfig for a ServiceAccount of the lab, whose requests the audit log records."""

import json

import yaml

from wattnap_sim.lab.lab import NAMESPACE


def kubeconfig_of(lab, account):
    config = yaml.safe_load(lab.kubeconfig.read_text())
    token = lab.kubectl("create", "token", account, "--namespace", NAMESPACE).stdout.strip()
    config["users"][0]["user"] = {"token": token}
    (path := lab.kubeconfig.with_name(f"{account}.kubeconfig")).write_text(yaml.safe_dump(config))
    return path


def verbs_of(lab, account):
    lines = (lab.dir / "logs/audit.log").read_text().split("\n")[:-1]
    entries = map(json.loads, lines)
    return {each["verb"] for each in entries if each["user"]["username"].endswith(f":{account}")}
