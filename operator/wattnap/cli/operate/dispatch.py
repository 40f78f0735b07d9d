"""`wattnap dispatch`: resumes the Jobs of `wattnap plan --manifests`, each when its turn comes."""

import asyncio
import contextlib
import time
from typing import Annotated
from urllib.parse import quote

import typer

from wattnap.cli.cluster import on_cluster
from wattnap.cli.output import ContextOption, KubeconfigOption, Output, OutputOption, emit, stderr
from wattnap.errors import BadInputError, WattnapError
from wattnap.kube.client.rest import ApiError, Client
from wattnap.kube.client.watch import Watch
from wattnap.kube.types.jobs import Job
from wattnap_sim.batch.dispatch import PLAN, JobStates, progress

# Changes that come this close together are looked at once.
_PAUSE_SECONDS = 0.2
_RETRY_SECONDS = 5


def command(
    name: Annotated[str, typer.Argument(help="The plan: kubernetes.name in its file.")],
    namespace: Annotated[
        str, typer.Option("--namespace", "-n", help="Where the Jobs are.")
    ] = "default",
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    output: OutputOption = Output.TEXT,
) -> None:
    """Start a plan's Jobs on time and in order, and wait for them. It can be run again."""
    end = on_cluster(kubeconfig, context, lambda client: _dispatch(client, name, namespace))
    result = {"complete": end.complete, "failed": end.failed, "blocked": end.blocked}
    counts = ", ".join(f"{len(jobs)} {state}" for state, jobs in result.items())
    emit(output, result, lambda: f"Jobs of {name}: {counts}.")
    if end.failed or end.blocked:
        causes = [f"{job} failed" for job in end.failed[:5]]
        raise WattnapError(", ".join(causes) or f"{end.blocked[0]} waits for a Job that is missing")


async def _dispatch(client: Client, name: str, namespace: str) -> JobStates:
    path, changed = f"/apis/batch/v1/namespaces/{quote(namespace, safe='')}/jobs", asyncio.Event()
    jobs = Watch(client, path, Job, lambda *_: changed.set(), {"labelSelector": f"{PLAN}={name}"})
    await jobs.read_once()
    if not jobs.items:
        raise BadInputError(f"no Job in {namespace} is of the plan {name!r}; apply its manifests")
    watching = asyncio.create_task(jobs.run())
    resumed: set[str] = set()
    try:
        while True:
            changed.clear()
            state = progress(jobs.items.values(), time.time())
            if not (state.due or state.waiting or state.running):
                return state
            resumed &= set(state.due)  # The others have shown in the watch.
            for job in state.due:
                if job not in resumed and await _resume(client, f"{path}/{job}"):
                    resumed.add(job)
                    stderr.print(f"Started {job}")
            await asyncio.sleep(_PAUSE_SECONDS)
            with contextlib.suppress(TimeoutError):
                wait = min(state.next_start - time.time(), _RETRY_SECONDS)
                await asyncio.wait_for(changed.wait(), wait)
    finally:
        watching.cancel()


async def _resume(client: Client, path: str) -> bool:
    """Resume a Job, or return False after a failure that may pass.

    A night's batch must outlast an API server's restart.
    """
    try:
        await client.patch(path, {"spec": {"suspend": False}})
    except ApiError as error:
        if error.status in (400, 401, 403, 422):
            raise
        stderr.print(f"Will try again: {error}")
        return False
    return True
