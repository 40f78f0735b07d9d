"""Finds the CRDs, the example policies and the chart, in a wheel or in a checkout."""

from pathlib import Path
from typing import Literal


def asset_dir(name: Literal["crds", "policies", "charts"]) -> Path:
    """Return the folder of CRDs, policies or charts: the wheel's copy, or else the checkout's."""
    package = Path(__file__).resolve().parent
    packaged = package / "data" / name
    # An editable install does not see the data that the wheel force-includes.
    return packaged if packaged.is_dir() else package.parents[1] / name
