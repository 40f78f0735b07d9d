"""Generates the reference page of the reason codes."""

from wattnap.core.reasons import Reason
from wattnap.docgen.markdown import table

_INTRODUCTION = """\
# Reasons

Every action and every refusal has one of these codes. It appears in the resource's status, in
Events and in metrics, with a message that names the pod, rule or device concerned.
[`wattnap explain` and `wattnap doctor`](../how-to/troubleshoot.md) print the remedies.
"""


def page() -> str:
    """Return the page, with the codes in alphabetical order."""
    rows = ((f"`{reason}`", reason.meaning, reason.remedy or "") for reason in sorted(Reason))
    return "\n".join([_INTRODUCTION, table(("Reason", "Meaning", "Remedy"), rows)])
