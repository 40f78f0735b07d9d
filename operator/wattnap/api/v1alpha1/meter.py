"""A wattmeter that is read through Prometheus, named on a PowerDevice or its PowerProfile."""

from pydantic import Field

from wattnap.api.base.model import Model
from wattnap.api.v1alpha1.schedule import Token

_URL = r"^https?://([-A-Za-z0-9._]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?(/[-A-Za-z0-9._~%:/]*)?$"


class PrometheusMeter(Model):
    """The Prometheus query that gives devices' watts, and the label that tells them apart."""

    url: str = Field(max_length=512, pattern=_URL, description="The server, without /api/v1.")
    query: str = Field(
        min_length=1,
        max_length=4096,
        description="PromQL that gives watts, one series for each machine. "
        "Machines with the same query share one request.",
    )
    label: str = Field(
        "node", min_length=1, max_length=128, description="The label that tells the series apart."
    )
    token: Token | None = Field(None, description="What the server needs to let you in.")
