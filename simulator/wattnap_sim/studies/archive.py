"""The public job logs that the studies replay. Most are from the Parallel Workloads Archive."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from zoneinfo import ZoneInfo

from msgspec import structs

from wattnap.api.convert_sleep import to_sleep
from wattnap.api.v1alpha1.policy import SleepSpec
from wattnap.core.model.policy import PoolPolicy
from wattnap.core.model.profile import ASSUMED_PROFILE
from wattnap.errors import BadInputError
from wattnap_sim.replay.scenario import Scenario, Settings, prepare
from wattnap_sim.replay.traces.readers import read_trace
from wattnap_sim.replay.traces.source import TraceFile
from wattnap_sim.replay.traces.trace import Trace, uniform_machines

DAY_SECONDS = 86400
SOURCE = "https://www.cs.huji.ac.il/labs/parallel/workload/logs.html"
NOTE = (
    "Simulated, on logs of the Parallel Workloads Archive (Dror Feitelson, and the people whom "
    "each header names). Jobs take whole nodes and arrive at their logged start. A node draws "
    f"{ASSUMED_PROFILE.idle_watts:g} W idle, {ASSUMED_PROFILE.busy_watts:g} W busy and "
    f"{ASSUMED_PROFILE.off_watts:g} W off, boots in {ASSUMED_PROFILE.boot_seconds:g} s and shuts "
    f"down in {ASSUMED_PROFILE.shutdown_seconds:g} s."
)


@dataclass(frozen=True)
class Log:
    """One log of the archive, with the size of the machine that it ran on."""

    name: str
    file: str
    nodes: int
    cpus: int

    def scenario(
        self, trace: Trace, train_seconds: float, run_seconds: float, *, queue: bool = True
    ) -> Scenario:
        """Prepare a replay of the trace on the log's machine, with jobs taking whole nodes."""
        settings = Settings(True, train_seconds, run_seconds, queue=queue)
        return prepare(trace, uniform_machines(self.nodes, self.cpus, ASSUMED_PROFILE), settings)

    def read(self, data: Path | None) -> Trace:
        """Read the log from the `--data` directory."""
        return read_trace(self.path(data))

    def path(self, data: Path | None) -> Path:
        """Find the log in the `--data` directory, or raise an error that says where to get it."""
        for folder in (data, data / "swf") if data else ():
            for path in (folder / f"{self.file}.gz", folder / self.file):
                if path.is_file():
                    return path
        place = f"is not in {data}" if data else "is needed"
        raise BadInputError(f"--data: {self.file}.gz {place}. Get it from {SOURCE}")


class GpuLog(Log):
    """A log of jobs that share nodes of several sizes, with the list of those nodes beside it."""

    def scenario(
        self, trace: Trace, train_seconds: float, run_seconds: float, *, queue: bool = True
    ) -> Scenario:
        """Prepare a replay of the trace on its own nodes."""
        return prepare(trace, trace.machines, Settings(False, train_seconds, run_seconds))

    def read(self, data: Path | None) -> Trace:
        """Read the log and its nodes, which get the assumed watts as a declared profile."""
        path, profile = self.path(data), replace(ASSUMED_PROFILE, trusted=True)
        trace = read_trace(TraceFile(path, node_list=path.with_stem(f"{path.stem}-nodes")))
        trace.machines = tuple(structs.replace(each, profile=profile) for each in trace.machines)
        return trace

    def path(self, data: Path | None) -> Path:
        """Find the log in the `--data` directory, or raise an error that says where to get it."""
        places = (data / "gpu" / self.file, data / self.file) if data else ()
        if path := next(filter(Path.is_file, places), None):
            return path
        raise BadInputError(
            f"--data: name the folder with {self.file}; see docs/benchmarks/queue.md"
        )


PHILLY = GpuLog("philly", "philly.csv", 539, 0)
PHILLY_NOTE = (
    "Microsoft's Philly trace (Jeon et al., 2019) is simulated on its own nodes, which jobs share. "
    "All sizes have the watts of a Dell R610. Its waste counts from the lower bound, and its "
    "baseline is tuned in the full replay. FreeSleep has instant boots and no spares."
)
PAPER_LOGS = (
    Log("osc", "OSC-Clust-2000-3.1-cln.swf", 178, 1),
    Log("blue", "SDSC-BLUE-2000-4.2-cln.swf", 144, 8),
    Log("ctc", "CTC-SP2-1996-3.1-cln.swf", 338, 1),
    Log("atlas", "LLNL-Atlas-2006-2.1-cln.swf", 1152, 8),
)
OTHER_LOGS = (
    Log("thunder", "LLNL-Thunder-2007-1.1-cln.swf", 1002, 4),
    Log("ricc", "RICC-2010-2.swf", 1024, 8),
)


def choose_logs(names: Sequence[str], among: Sequence[Log], data: Path | None) -> list[Log]:
    """Return the named logs, by default the paper's.

    A missing file is named now, not after minutes of replays.
    """
    known = {log.name: log for log in among}
    for name in names:
        if name.lower() not in known:
            raise BadInputError(f"--log: there is no log {name!r}; there are {', '.join(known)}")
    logs = list(dict.fromkeys(known[name.lower()] for name in names)) or list(PAPER_LOGS)
    for log in logs:
        log.path(data)
    return logs


def policy_for(trace: Trace, **sleep: str) -> PoolPolicy:
    """Return a policy for an unlimited pool, with these fields of `sleep` and other defaults."""
    return PoolPolicy(to_sleep(SleepSpec.model_validate(sleep)), zone=ZoneInfo(trace.time_zone))
