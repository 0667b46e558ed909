"""One job: its attempts, log, power trace, and fills over the truth."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Path, Response

from gapfarm_orchestrator.api.drawn import Picture, job_pictures
from gapfarm_orchestrator.api.farm import Farm
from gapfarm_orchestrator.api.values import JobDetails
from gapfarm_orchestrator.web.site import ThisPage

router = APIRouter()


def _details(farm: Farm, job_id: int) -> JobDetails:
    """Without the series, which is large and only drawn."""
    return replace(farm.job(job_id), case=None)


def _pictures(farm: Farm, job_id: int) -> list[Picture]:
    return job_pictures(farm.job(job_id))


@router.get("/jobs/{job_id}")
def job(page: ThisPage, job_id: Annotated[int, Path(ge=1, lt=2**31)], name: str = "") -> Response:
    """Sweeps share jobs. `name` is the one that the viewer came from, and that Retry acts on."""
    found, pictures = page.find("job", _details, job_id), None
    result = next((a for a in found.value.attempts if a["stands"]), None) if found.value else None
    if found.value and result and (found.value.fills or found.value.power):
        pictures = page.ask(_pictures, job_id, lane="drawing", version=result["attempt"])
    places = found.value.places if found.value else []
    own = [place for place in places if place["sweep"] == name] or places
    shown = {"found": found, "result": result, "pictures": pictures}
    return page.show("job", job_id=job_id, places=own, **shown)
