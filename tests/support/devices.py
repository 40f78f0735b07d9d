"""A DRA device, and selectors with the answers that kube-scheduler gives for it."""

GPU = {
    "name": "gpu-0",
    "attributes": {
        "model": {"string": "A100"},
        "index": {"int": 3},
        "mig": {"bool": False},
        "compute": {"version": "8.10.0+build"},
        "resource.kubernetes.io/pcieRoot": {"string": "pci0000:00"},
    },
    "capacity": {"memory": {"value": "40Gi"}},
}
_HAS, _MEMORY = "device.attributes['gpu.example.com']", "device.capacity['gpu.example.com'].memory"
SELECTORS = {
    "device.driver == 'gpu.example.com'": True,
    "device.driver.startsWith('nic.')": False,
    f"{_HAS}.model == 'A100' && !{_HAS}.mig": True,
    f"{_HAS}.model in ['H100', 'H200']": False,
    f"{_HAS}.model.lowerAscii().matches('^a[0-9]{{3}}$')": True,
    f"cel.bind(gpu, {_HAS}, gpu.index > 3)": False,
    f"{_HAS}.?fabric.orValue('none') == 'none'": True,
    "device.attributes[device.driver].index == 3": True,
    "has(device.attributes['nic.example.com'].model)": False,
    "device.attributes['resource.kubernetes.io'].pcieRoot == 'pci0000:00'": True,
    f"{_MEMORY}.compareTo(quantity('40960Mi')) >= 0": True,
    f"{_MEMORY} == quantity('40960Mi')": True,
    f"{_MEMORY}.isGreaterThan(quantity('43G'))": False,
    f"{_HAS}.compute.isGreaterThan(semver('8.9.0'))": True,
    f"{_HAS}.compute.isLessThan(semver('8.10.0-rc.1'))": False,
    f"{_HAS}.compute == semver('8.10.0')": True,
    f"{_HAS}.compute.minor() == 10": True,
}
