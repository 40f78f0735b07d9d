"""`wattnap estimate --prometheus`: reads a cluster's past, and replays it."""

import time
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec.structs import replace
from yarl import URL

from wattnap.api.base.status import timestamp
from wattnap.api.convert import to_pool_policy
from wattnap.api.v1alpha1.policy import PolicySpec
from wattnap.api.v1alpha1.pool import PoolSpec
from wattnap.cli.cluster import interruptibly
from wattnap.cli.output import stderr
from wattnap.core.metering.guess import guess_profile
from wattnap.core.model.profile import JOULES_PER_KWH, Profile
from wattnap.errors import BadInputError
from wattnap.estimate.meters import metered, usual_meters
from wattnap.estimate.proposal import proposal
from wattnap.estimate.result import Estimate, Source
from wattnap.estimate.snapshot import Reading
from wattnap.signals.fetch import Credential, FetchError, Transport, trust
from wattnap.signals.past import MOST_ANSWER_BYTES, Server
from wattnap_sim.replay.engine import baseline, replay
from wattnap_sim.replay.output.terminal import showing_progress
from wattnap_sim.replay.scenario import Settings, prepare
from wattnap_sim.replay.traces import entries
from wattnap_sim.replay.traces.formats.recording import fill
from wattnap_sim.replay.traces.kube_state import History, read_history
from wattnap_sim.replay.traces.trace import GPU, POOL, Trace

_MOST_SECONDS = 366 * 86400
_OTHER_TIMES = 0.15
_ASSUMPTIONS = [
    f"The rest of the year is taken to save within {_OTHER_TIMES:.0%} of the replayed span.",
    "The metrics have no selectors, affinities or taints, so a pod may run on any worker with "
    "room. No pod is moved once it runs, and one that ran between two scrapes is not seen.",
]
_NO_BLOCKERS = (
    "The metrics do not show blockers, so the saving may be too high. "
    "To count them, add --kubeconfig, --context or -f."
)


def server_at(
    url: str, token_file: Path | None, ca_file: Path | None, tenant: str | None, chosen: str | None
) -> Server:
    """Check the options that say how to reach Prometheus."""
    try:
        address = URL(url)
    except ValueError:
        address = URL()
    if address.scheme not in ("http", "https") or not address.host:
        raise BadInputError("--prometheus: must be an address such as https://prometheus.example")
    try:
        token = token_file.read_text("utf-8-sig").strip() if token_file else None
    except (OSError, UnicodeError) as error:
        raise BadInputError(f"--prometheus-token-file: cannot read it: {error}") from error
    for flag, value in (("--prometheus-token-file", token), ("--prometheus-tenant", tenant)):
        if value is not None and not (value and value.isascii() and value.isprintable()):
            raise BadInputError(f"{flag}: must give one line of ASCII")
    transport = Transport(
        {"X-Scope-OrgID": tenant} if tenant else {},
        str(ca_file) if ca_file else None,
        MOST_ANSWER_BYTES,
    )
    try:
        trust(transport.ca_file)
    except OSError as error:
        raise BadInputError(f"--prometheus-ca-file: {ca_file}: {error.strerror}") from error
    return Server(url, Credential(token) if token else None, transport, (chosen or "").strip("{}"))


def estimate_history(
    server: Server, seconds: int, watts: str | None, record: Path | None, reading: Reading | None
) -> Estimate:
    """Replay the last `seconds`. A reading of the cluster adds its blockers and its profiles."""
    if seconds > _MOST_SECONDS:
        raise BadInputError("--since: must be at most 366d")
    if record and (record.exists() or not record.parent.is_dir()):
        raise BadInputError(f"--record: {record} exists already, or its directory does not")
    history, meters = interruptibly(lambda: _read(server, seconds, watts))
    if record:
        _write(record, history)
    known = reading.estimate.hardware if reading else {}
    hardware = {
        line.name: (meters[line.name], Source.MEASURED)
        if line.name in meters
        else known.get(line.name, (_guess(line.allocatable), Source.GUESSED))
        for line in history.lines
        if isinstance(line, entries.Node)
    }
    if reading and not known.keys() & hardware.keys():
        raise BadInputError(
            f"{server.name} and {reading.estimate.cluster} have no worker in common"
        )
    trace = Trace(server.name, "recording")
    fill(trace, history.lines)
    if not (trace.machines and trace.jobs):
        raise BadInputError(f"{server.name} has no pod that ran on a worker in that span")
    estimate = _replayed(trace, hardware, reading.pinned if reading else set())
    estimate.gaps += history.gaps + (reading.estimate.gaps if reading else [_NO_BLOCKERS])
    estimate.blockers = reading.estimate.blockers if reading else []
    if meters:
        estimate.assumptions.append(
            "A meter's idle watts are its 2nd percentile, which is too high if a node never idled."
        )
    return estimate


async def _read(
    server: Server, seconds: int, watts: str | None
) -> tuple[History, dict[str, Profile]]:
    now = time.time()
    with showing_progress(stderr, [server.name]) as progress:
        history = await read_history(server, now, seconds, lambda done: progress(server.name, done))
    try:
        meters = await metered(server, watts or usual_meters(server), now, seconds)
    except FetchError as error:
        if watts:
            raise BadInputError(f"--watts-query: {error}") from error
        history.gaps.append(f"No meter could be read, so watts are not measured: {error}.")
        return history, {}
    nodes = {line.name for line in history.lines if isinstance(line, entries.Node)}
    if watts and not nodes & meters.keys():
        raise BadInputError("--watts-query: gives no watts whose label node names a worker")
    return history, {name: each for name, each in meters.items() if name in nodes}


def _write(path: Path, history: History) -> None:
    lines = [entries.Header(entries.FORMAT, entries.VERSION), *history.lines]
    try:
        path.write_bytes(msgspec.json.Encoder().encode_lines(lines))
    except OSError as error:
        raise BadInputError(f"--record: cannot write {path}: {error.strerror}") from error


def _guess(amounts: entries.Amounts) -> Profile:
    return guess_profile({"cpu": amounts.get("cpu", 0), "any/gpu": amounts.get(GPU, 0) // 1000}, {})


def _replayed(
    trace: Trace, hardware: Mapping[str, tuple[Profile, Source]], pinned: set[str]
) -> Estimate:
    machines = [
        replace(m, profile=hardware[m.name][0], pool="" if m.name in pinned else POOL)
        for m in trace.machines
    ]
    scenario = prepare(trace, machines, Settings())
    policy, pool = (each["spec"] for each in proposal("Standard"))
    specs = PoolSpec.model_validate(pool), PolicySpec.model_validate(policy)
    settings = replace(to_pool_policy(*specs, len(machines)), enforce=True)
    if any(machine.pool == "" for machine in machines):
        # The nodes that are blocked make up the floor.
        settings = replace(settings, min_awake=0)
    base, outcome = baseline(scenario), replay(scenario, settings)
    span = scenario.begin, scenario.end
    to_watts = JOULES_PER_KWH / (span[1] - span[0])
    saved = (base.always_on.energy_kwh - outcome.energy_kwh) * to_watts
    awake = outcome.timeline.means(outcome.timeline.awake, *span, 1)[0]
    unplaced = scenario.skipped["larger than the machine"]
    return Estimate(
        trace.name,
        "History",
        hardware,
        round(len(machines) - awake),
        base.always_on.energy_kwh * to_watts
        + sum(machine.profile.idle_watts for machine in machines if not machine.pool),
        (saved - abs(saved) * _OTHER_TIMES, saved, saved + abs(saved) * _OTHER_TIMES),
        list(_ASSUMPTIONS),
        gaps=[f"Of the pods, {unplaced:,} fit on no worker, and are left out."] if unplaced else [],
        history={
            "start": timestamp(span[0], "seconds"),
            "end": timestamp(span[1], "seconds"),
            "pods": len(scenario.tasks),
            "wakes": outcome.wakes,
            "addedWaitSeconds": round(base.added_wait_seconds(outcome), 1),
        },
    )
