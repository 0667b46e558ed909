"""A model's run for its answer alone. Other jobs may be running beside it."""

from dataclasses import dataclass, replace
from functools import partial

from gapfarm.models.interface import Imputation
from gapfarm.states import Cause
from gapfarm_worker.hardware.machine import Machine
from gapfarm_worker.isolation.job_process import JobFailed, KeepGoing
from gapfarm_worker.isolation.launcher import ForkServer
from gapfarm_worker.measurement.run import WARM_UP, ModelRun, RunOutput


@dataclass(frozen=True, kw_only=True)
class Answer:
    imputation: Imputation
    n_parameters: int | None
    saved: bytes | None
    log: str


def answer(run: ModelRun, server: ForkServer, machine: Machine, keep_going: KeepGoing) -> Answer:
    """It warms up as a measured run does, since that could leave its mark on a model's answer."""
    run = replace(run, padding_s=0)
    perform = partial(run.perform, stat_file=machine.stat_file, gpu_in_rss=machine.gpu_in_rss)
    try:
        result = server.run(
            perform, timeout_s=run.timeout_s, limit_mb=run.limit_mb, keep_going=keep_going
        )
    except JobFailed as failure:
        if failure.stage != WARM_UP or failure.cause == Cause.LOST:
            raise
        return answer(replace(run, warm_up_params=None), server, machine, keep_going)
    output: RunOutput = result.value
    return Answer(
        imputation=output.imputation,
        n_parameters=output.n_parameters,
        saved=output.saved,
        log=result.log,
    )
