"""The list of controllers. To add one, write its class and add a line to `features`."""

from dataclasses import dataclass

from wattnap.controllers.base import Context, Controller
from wattnap.controllers.data.controller import DataController
from wattnap.controllers.demand import cronjobs, deferral
from wattnap.controllers.demand.bookings import BookingsController
from wattnap.controllers.demand.capacity_buffers import CapacityBufferController
from wattnap.controllers.demand.pod_groups import PodGroupController
from wattnap.controllers.demand.pod_templates import PodTemplates
from wattnap.controllers.demand.provisioning import ProvisioningController
from wattnap.controllers.demand.queues import QueueController
from wattnap.controllers.forecast.controller import ForecastController
from wattnap.controllers.health.controller import HealthController
from wattnap.controllers.metering.controller import MeteringController
from wattnap.controllers.metrics.registry import Metrics
from wattnap.controllers.placement.controller import PlacementController
from wattnap.controllers.placement.extender import Extender
from wattnap.controllers.power.controller import PowerController
from wattnap.controllers.power.executor import Executor
from wattnap.controllers.power.marks import MarksController
from wattnap.controllers.rules.controller import RulesController
from wattnap.controllers.schedules.controller import SchedulesController
from wattnap.controllers.status.pools import StatusController
from wattnap.controllers.status.readiness import ReadinessController
from wattnap.controllers.status.recorder import EventRecorder
from wattnap.controllers.status.set_aside import SetAsideController
from wattnap.controllers.status.unserved import UnservedPodsController
from wattnap.controllers.status.wake_latency import WakeLatency


@dataclass(frozen=True)
class Controllers:
    """The controllers in the order in which they are called."""

    features: tuple[Controller, ...]
    actuators: tuple[Controller, ...]
    """These carry the plan out, or tell of faults. They alone get a plan that lacks a stage."""


def build_controllers(context: Context, metrics: Metrics, extender: Extender) -> Controllers:
    """Build every controller. Each may read what those before it have contributed."""
    bookings, data = BookingsController(context), DataController(context)
    rules = RulesController(context)
    readiness = ReadinessController(context)
    status = StatusController(context, rules, readiness, metrics)
    templates = PodTemplates(context.cache)
    features = (
        MeteringController(context),
        SchedulesController(context),
        bookings,
        data,
        HealthController(context),
        rules,
        status,
        deferral.DeferralController(context),
        cronjobs.CronJobController(context),
        ProvisioningController(context, templates),
        PodGroupController(context),
        QueueController(context, templates),
        CapacityBufferController(context, templates),
        ForecastController(context),
        UnservedPodsController(context),
    )

    cache, fleet = context.cache, context.fleet
    recorder = EventRecorder(context.events, metrics, lambda pool: status.months.get(pool))
    WakeLatency(cache, fleet, recorder.served)
    executor = Executor(
        context.client,
        cache,
        context.lease,
        recorder,
        data.replica_blocker,
        context.request_reconcile,
        fleet.blockers,
    )
    placement = PlacementController(context, extender)
    actuators = (
        placement,
        PowerController(context, executor, placement),
        MarksController(context, placement, bookings),
        readiness,
        SetAsideController(context),
    )
    return Controllers(features, actuators)
