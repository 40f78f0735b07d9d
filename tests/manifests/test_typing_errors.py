import pytest

from wattnap.manifests.load import Manifests


def problems(kind, spec):
    manifests = Manifests()
    head = f"apiVersion: wattnap.io/v1alpha1\nkind: {kind}\nmetadata: {{name: a}}\nspec: "
    manifests.add_bytes("f", (head + spec).encode())
    return [f"{problem.field}: {problem.cause}" for problem in manifests.problems]


@pytest.mark.parametrize(
    ("kind", "spec", "problem"),
    [
        (
            "PowerProfile",
            "{idleWatts: 70,5, busyWatts: 90}",
            "spec.5: unknown field; in braces a comma",
        ),
        (
            "PowerProfile",
            "{idleWatts: 70, busyWatts: 90, bootTme: }",
            "spec.bootTme: unknown field",
        ),
        ("WorkloadModel", "{period: 300}", "spec.period: a duration needs a unit, as in 300s"),
    ],
)
def test_a_slip_is_named(kind, spec, problem):
    (found,) = problems(kind, spec)
    assert found.startswith(problem)


def test_a_known_field_without_a_value_is_absent():
    assert problems("WorkloadModel", "{period: }") == []
