"""The providers' file formats, one module for each provider.

A reader is `from_csv`, `from_json` or `from_xml`, and is added to a list below. It returns None for
a document that is not its own.
"""

from wattnap.signals.formats import (
    awattar,
    electricity_maps,
    energy_charts,
    entsoe_csv,
    entsoe_xml,
    nord_pool,
    octopus,
    open_meteo,
    plain_csv,
    plain_json,
    smard,
    status_xml,
    uk_carbon,
)

CSV = (
    entsoe_csv.from_csv,
    smard.from_csv,
    nord_pool.from_csv,
    electricity_maps.from_csv,
    uk_carbon.from_csv,
    open_meteo.from_csv,
    plain_csv.from_csv,
)
JSON = (
    awattar.from_json,
    energy_charts.from_json,
    nord_pool.from_json,
    smard.from_json,
    electricity_maps.from_json,
    uk_carbon.from_json,
    open_meteo.from_json,
    octopus.from_json,
    plain_json.from_json,
)
XML = (entsoe_xml.from_xml, status_xml.from_xml)
