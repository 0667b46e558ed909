"""One job: its attempts, log, power trace, and fills over the truth."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Path, Response

from gapfarm.store.queries import JobDetails
from gapfarm_orchestrator.api.farm import Farm
from gapfarm_orchestrator.report.figures.accuracy import fills_plot
from gapfarm_orchestrator.report.figures.costs import trace_plot
from gapfarm_orchestrator.report.figures.style import styled
from gapfarm_orchestrator.web.drawn import Picture
from gapfarm_orchestrator.web.site import ThisPage

router = APIRouter()


def _details(farm: Farm, job_id: int) -> JobDetails:
    """Without the series, which is large and only drawn."""
    return replace(farm.job(job_id), case=None)


def _pictures(farm: Farm, job_id: int) -> list[Picture]:
    job, plots = farm.job(job_id), []
    with styled():
        if job.model and job.case and job.fills:
            plots.append(fills_plot(job.case, {job.model: job.fills}))
        if job.model and job.power:
            plots.append(trace_plot(job.model, job.power, stored="fit" in job.needs))
    return list(map(Picture.of, plots))


@router.get("/jobs/{job_id}")
def job(page: ThisPage, job_id: Annotated[int, Path(ge=1, lt=2**31)]) -> Response:
    found, pictures = page.find("job", _details, job_id), None
    result = next((a for a in found.value.attempts if a["stands"]), None) if found.value else None
    if found.value and result and (found.value.fills or found.value.power):
        pictures = page.ask(_pictures, job_id, lane="drawing", version=result["attempt"])
    return page.show("job", job_id=job_id, found=found, result=result, pictures=pictures)
