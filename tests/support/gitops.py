"""The health checks of deploy/, run by Lua and CEL interpreters in place of Argo CD and Flux."""

import cel
import yaml
from lupa.lua51 import LuaRuntime

from support.paths import ROOT

DEPLOY = ROOT / "deploy"

_CONFIG = yaml.safe_load((DEPLOY / "argocd" / "argocd-cm.yaml").read_text())
_SCRIPT = yaml.safe_load(_CONFIG["data"]["resource.customizations"])["wattnap.io/*"]["health.lua"]
_CHECKS = yaml.safe_load((DEPLOY / "flux" / "pools.yaml").read_text())["spec"]["healthCheckExprs"]


def argo_health(resource):
    lua = LuaRuntime()
    lua.globals().obj = lua.table_from(resource, recursive=True)
    return lua.execute(_SCRIPT).status


def flux_is_current(resource):
    (check,) = (check for check in _CHECKS if check["kind"] == resource["kind"])
    return cel.evaluate(check["current"], resource)
