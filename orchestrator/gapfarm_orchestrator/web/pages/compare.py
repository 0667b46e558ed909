"""Two sweeps side by side."""

from fastapi import APIRouter, Response

from gapfarm_orchestrator.api import drawn
from gapfarm_orchestrator.api.farm import Farm
from gapfarm_orchestrator.web.controls import Controls, options_of
from gapfarm_orchestrator.web.pages.sweep_head import ask_head
from gapfarm_orchestrator.web.site import ThisPage

router = APIRouter()


def _compared(farm: Farm, name: str, other: str, controls: Controls) -> drawn.Finding:
    return drawn.comparison(farm.sweep(name), other, **options_of(controls))


@router.get("/sweep/compare")
def compare(page: ThisPage, name: str, other: str = "") -> Response:
    head, names = ask_head(page, name), page.ask(Farm.sweep_names)
    comparison = version = None
    if other and head.value and (second := ask_head(page, other).value):
        version = head.value.fingerprint, second.fingerprint
        settled = head.value.status.settled and second.status.settled
        comparison = page.ask(
            _compared, name, other, page.controls, lane="ranking", version=version, eager=settled
        )
    found = {"comparison": comparison, "version": version}
    return page.show("compare", name=name, head=head, names=names, other=other, **found)
