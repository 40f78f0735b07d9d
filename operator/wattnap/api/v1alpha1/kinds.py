"""Every kind of resource, by name."""

from wattnap.api.v1alpha1.booking import BOOKING
from wattnap.api.v1alpha1.dataset import DATASET
from wattnap.api.v1alpha1.device import DEVICE
from wattnap.api.v1alpha1.policy import POLICY
from wattnap.api.v1alpha1.pool import POOL
from wattnap.api.v1alpha1.profile import PROFILE
from wattnap.api.v1alpha1.schedule import SCHEDULE
from wattnap.api.v1alpha1.workload import WORKLOAD

KINDS = {
    kind.name: kind
    for kind in (POOL, DEVICE, PROFILE, POLICY, SCHEDULE, WORKLOAD, BOOKING, DATASET)
}
