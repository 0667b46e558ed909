"""What the live page ranks."""

from itertools import pairwise

import pytest

import gapfarm
from gapfarm_orchestrator.api import drawn
from gapfarm_orchestrator.report.figures import style
from tests.mcdm.sweeps import MadeSweep

pytestmark = pytest.mark.usefixtures("empty_farm")


def test_another_price_reads_nothing_again_but_a_new_result_does(monkeypatch):
    made, reads, load = MadeSweep(repeats=1, rows=100, block=10), [], drawn.load_sweep
    monkeypatch.setattr(drawn, "load_sweep", lambda *given: reads.append(given) or load(*given))
    monkeypatch.setattr(drawn.Picture, "of", lambda plot: None)
    made.add("Slow", 0.50, fit_s=1000)
    made.add("Quick", 0.52, fit_s=1)

    def pick(**options):
        return drawn.standings(gapfarm.Farm().sweep("made"), **options)[0].pick

    assert (pick(), pick(price=0), pick(), len(reads)) == ("Quick", "Slow", "Quick", 1)
    made.add("Best", 0.1, fit_s=1)
    assert pick() == "Best"


def test_the_labels_of_an_axis_of_milliseconds_do_not_run_together():
    times = [0.00016, 0.011]
    with style.styled():
        figure = style.canvas(2, 5)
        axes = figure.subplots()
        axes.plot(times, [1, 2])
        style.scale_to(axes, axes.xaxis, times)
        figure.draw_without_rendering()
        boxes = [label.get_window_extent() for label in axes.get_xticklabels()]
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))
