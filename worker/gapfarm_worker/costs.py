"""A trial's own report and the meter's samples, put together."""

from gapfarm.measurement import Costs
from gapfarm_worker.meters.trace import Samples
from gapfarm_worker.trial.procedure import Phase, Report


def costs_of(
    report: Report,
    samples: Samples | None,
    *,
    idle_power_w: float | None,
    descendants_mb: float,
    gpu_in_rss: bool,
) -> Costs:
    fit, impute = report.fit, report.impute
    fit_w, impute_w = (samples.mean_w(p.window) if samples else None for p in (fit, impute))
    rss_mb = report.rss_mb + descendants_mb
    return Costs(
        fit_s=fit.call_s,
        impute_s=impute.call_s,
        ram_mb=rss_mb + (0 if gpu_in_rss else report.gpu_reserved_mb or 0),
        rss_mb=rss_mb,
        gpu_reserved_mb=report.gpu_reserved_mb,
        fit_calls=fit.calls,
        impute_calls=impute.calls,
        fit_power_w=fit_w,
        impute_power_w=impute_w,
        fit_energy_j=_energy_j(fit, fit_w, above_w=0),
        impute_energy_j=_energy_j(impute, impute_w, above_w=0),
        fit_net_energy_j=_energy_j(fit, fit_w, above_w=idle_power_w),
        impute_net_energy_j=_energy_j(impute, impute_w, above_w=idle_power_w),
        idle_power_w=idle_power_w,
        power_samples=samples.count(fit.window) + samples.count(impute.window) if samples else None,
    )


def _energy_j(phase: Phase, power_w: float | None, above_w: float | None) -> float | None:
    return None if power_w is None or above_w is None else (power_w - above_w) * phase.call_s
