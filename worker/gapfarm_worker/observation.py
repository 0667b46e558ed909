"""A trial seen from outside: its own report, the meter's samples and the board's state."""

from contextlib import nullcontext
from dataclasses import dataclass, replace

from gapfarm.measurement import Costs
from gapfarm.states import Cause
from gapfarm_worker.board.watch import Watch
from gapfarm_worker.isolation.job import Ending, over_limit
from gapfarm_worker.isolation.launcher import ForkServer
from gapfarm_worker.meters.meter import Meter, Sampler
from gapfarm_worker.meters.trace import Samples
from gapfarm_worker.outcomes import Failure, Measured, Returned, Stopped
from gapfarm_worker.trial.checks import fault
from gapfarm_worker.trial.procedure import WARM_UP, Phase, Report, Trial
from gapfarm_worker.waiting import KeepGoing


@dataclass(frozen=True)
class Observer:
    meter: Meter | None
    idle_power_w: float | None
    gpu_in_rss: bool
    watch: Watch

    def observe(
        self, trial: Trial, server: ForkServer, keep_going: KeepGoing
    ) -> Measured | Failure | Stopped:
        def watching() -> bool:
            self.watch.glance()
            return keep_going()

        with Sampler(self.meter) if self.meter else nullcontext() as sampler:
            ending = server.run(trial, trial.timeout_s, trial.limit_mb, watching)
        match ending.outcome:
            case Returned(report):
                return self._judge(trial, report, ending, sampler.samples() if sampler else None)
            case Failure(cause) if ending.stage == WARM_UP and cause != Cause.LOST:
                # Only the real run can fail a model.
                return self.observe(replace(trial, warm_up_params=None), server, keep_going)
            case outcome:
                return outcome

    def _judge(
        self, trial: Trial, report: Report, ending: Ending, samples: Samples | None
    ) -> Measured | Failure:
        costs = self._costs(report, report.rss_mb + ending.descendants_mb, samples)
        if costs.ram_mb > trial.limit_mb:  # a peak can be over before the server's next look
            return Failure(Cause.OUT_OF_MEMORY, over_limit(trial.limit_mb), ending.log)
        if problem := fault(report.imputation, trial.target):
            return Failure(*problem, ending.log)
        unmetered = costs.fit_power_w is None or costs.impute_power_w is None
        signs = {
            "not warmed up": not report.warmed_up,
            "the machine stalled": ending.stalled,
            "power samples are missing": samples is not None and unmetered,
        }
        return Measured(
            imputation=report.imputation,
            n_parameters=report.n_parameters,
            costs=costs,
            conditions=self.watch.conditions(report.memory_drop_mb, signs),
            trace=samples.trace(report.fit.window, report.impute.window) if samples else None,
            log=ending.log,
            saved=report.saved,
        )

    def _costs(self, report: Report, rss_mb: float, samples: Samples | None) -> Costs:
        fit, impute = phases = report.fit, report.impute
        fit_w, impute_w = (samples.mean_w(phase.window) if samples else None for phase in phases)
        return Costs(
            fit_s=fit.call_s,
            impute_s=impute.call_s,
            ram_mb=rss_mb + (0 if self.gpu_in_rss else report.gpu_reserved_mb or 0),
            rss_mb=rss_mb,
            gpu_reserved_mb=report.gpu_reserved_mb,
            fit_calls=fit.calls,
            impute_calls=impute.calls,
            fit_power_w=fit_w,
            impute_power_w=impute_w,
            fit_energy_j=_energy_j(fit, fit_w, above_w=0),
            impute_energy_j=_energy_j(impute, impute_w, above_w=0),
            fit_net_energy_j=_energy_j(fit, fit_w, above_w=self.idle_power_w),
            impute_net_energy_j=_energy_j(impute, impute_w, above_w=self.idle_power_w),
            idle_power_w=self.idle_power_w,
            power_samples=sum(samples.count(phase.window) for phase in phases) if samples else None,
        )


def _energy_j(phase: Phase, power_w: float | None, above_w: float | None) -> float | None:
    return None if power_w is None or above_w is None else (power_w - above_w) * phase.call_s
