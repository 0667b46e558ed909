"""What a search plans and chooses, with its jobs' errors made up here."""

import json
import random
from itertools import product

import numpy as np
import pytest

from gapfarm.gaps.drawing import draw_mask
from gapfarm.jobs import fingerprint
from gapfarm.models import catalogue
from gapfarm.states import JobState
from gapfarm.store.database import Database
from gapfarm.store.history import JobSummary
from gapfarm_orchestrator.planning.cases import cases
from gapfarm_orchestrator.planning.tuning import sampling
from gapfarm_orchestrator.planning.tuning.pools import studies
from gapfarm_orchestrator.sweeps.submission import Submission
from gapfarm_orchestrator.sweeps.sweep_file import parse_sweep
from tests.commands import weather, write_sweep

pytestmark = pytest.mark.usefixtures("empty_farm")

TWO = {"hill": weather(42), "port": weather(42, seed=1)}
WIDTHS = {"space": {"DLinear": {"d_model": [8, 16, 32, 64, 128, 256]}}}
ONLY_WIDTH = {"DLinear": {"batch_size": 32, "gap_training": 0.0, "learning_rate": 0.001}}
OTHER = {"validation": "check", "check": "validation"}


class Search:
    def __init__(self, folder, stations=TWO, **keys):
        keys = {"models": "DLinear", "repeats": 3, "tune": {}} | keys
        made = Submission.read(Database.open(), write_sweep(folder, stations, **keys))
        self.series = {s.digest: s for parts in made.stations.values() for s in parts.values()}
        parts = {
            name: {part: series.digest for part, series in station.items()}
            for name, station in made.stations.items()
        }
        self.cases = cases(made.spec, parts, {key: len(s) for key, s in self.series.items()})
        self.known = {}
        entries = list(map(catalogue.entry, made.spec.models))
        self.studies = list(studies(self.cases, "pc", entries, made.spec.tune, self.known))

    def plan(self):
        return [job for study in self.studies for job in study.jobs(at_once=1)]

    def run(self, error, seed=0):
        """End one job at a time, in a random order. `error` gives None for a failure."""
        order = random.Random(seed)
        while True:
            jobs = self.plan()
            for job in jobs:
                waiting = JobSummary(JobState.QUEUED, job.job.params, None, None, 0)
                self.known.setdefault(job.slot, waiting)
            if not (unfinished := [job for job in jobs if not self.known[job.slot].ended]):
                return jobs
            job = order.choice(unfinished)
            params, earlier = job.job.params, job.job.checkpoints or ()
            mae = error(job, params)
            curve = {n: error(job, params | {"epochs": n}) for n in earlier if mae is not None}
            state = JobState.FAILED if mae is None else JobState.DONE
            self.known[job.slot] = JobSummary(state, params, mae, None, 1, mae_by_epochs=curve)

    @property
    def pools(self):
        return [{(case.station, case.repeat) for case in study.cases} for study in self.studies]


def bowl(job, params):
    """Least at a width of 32 and 35 epochs."""
    return 1 + abs(np.log2(params["d_model"] / 32)) + abs(params["epochs"] - 35) / 100


def of_role(jobs, role):
    return [job for job in jobs if job.role == role]


def choices(jobs):
    return {(j.job.params["d_model"], j.job.params["epochs"]) for j in of_role(jobs, "tuned")}


def test_hopeless_trials_stop_early_and_one_run_serves_every_count_of_epochs(tmp_path):
    jobs = Search(tmp_path, tune=WIDTHS, params=ONLY_WIDTH).run(bowl)
    assert choices(jobs) == {(32, 35)} and len(of_role(jobs, "tuned")) == 6
    trials = of_role(jobs, "trial")
    brief, full = ([job for job in trials if job.job.params["epochs"] == n] for n in (20, 50))
    assert {job.job.params["d_model"] for job in brief} == {8, 16, 32, 64, 128, 256}
    assert {job.job.params["d_model"] for job in brief if job.note} == {8, 128, 256}
    assert {job.job.params["d_model"] for job in full} == {16, 32, 64}
    assert {job.job.mask for job in brief}.isdisjoint(job.job.mask for job in full)


def test_the_order_in_which_jobs_end_changes_nothing(tmp_path):
    def noise(job, params):
        return random.Random(json.dumps([job.job.mask, params], sort_keys=True)).random()

    one, other = (Search(tmp_path).run(noise, seed) for seed in (1, 2))
    assert one == other
    assert next(job for job in one if job.trial == 1).job.params["gap_training"] > 0


def test_one_misleading_mask_does_not_decide_a_pool(tmp_path):
    def error(job, params):
        lucky = (job.station, job.repeat, params["d_model"]) == ("port", 2, 16)
        return bowl(job, params) - 1.5 * lucky

    pooled, apart = (
        Search(tmp_path, tune=WIDTHS | {"pool": pool}, params=ONLY_WIDTH | {"all": {"epochs": 35}})
        for pool in ("stations", "none")
    )
    assert choices(pooled.run(error)) == {(32, 35)}
    assert choices(apart.run(error)) == {(32, 35), (16, 35)}


def test_a_station_where_all_trials_fail_spoils_no_search_and_one_failure_spoils_a_trial(tmp_path):
    def error(job, params):
        fails = job.station == "port" or (job.repeat, params["d_model"]) == (2, 32)
        return None if fails else bowl(job, params) + 0.1 * (params["d_model"] == 16)

    assert choices(Search(tmp_path, tune=WIDTHS, params=ONLY_WIDTH).run(error)) == {(64, 35)}


def test_the_note_on_a_choice_has_the_means_that_decided_it(tmp_path):
    def error(job, params):
        return (0.3 if params["d_model"] == 16 else 0.5) + 0.1 * (job.station == "port")

    fixed = {"DLinear": ONLY_WIDTH["DLinear"] | {"epochs": 10}}
    tuned = Search(tmp_path, tune=WIDTHS, params=fixed).run(error)[-1]
    assert tuned.job.params["d_model"] == 16
    assert tuned.note == (
        f"trial {tuned.trial} was best (mean MAE 0.3500 in validation, "
        "against 0.5500 for the compact configuration)"
    )


def test_the_check_can_overrule_a_pool(tmp_path):
    def error(job, params):
        return bowl(job, params) * (-1 if job.role == "check" else 1)

    jobs = Search(tmp_path, tune=WIDTHS | {"check": True}, params=ONLY_WIDTH).run(error)
    assert choices(jobs) == {(64, 50)} and "lost on the second mask" in jobs[-1].note


def test_a_search_that_has_used_up_its_space_draws_nothing_more(tmp_path, monkeypatch):
    search = Search(tmp_path, tune=WIDTHS, params=ONLY_WIDTH)
    jobs = search.run(bowl)
    monkeypatch.delattr(sampling, "propose")
    assert search.plan() == jobs


@pytest.mark.parametrize(
    ("days", "gaps", "validation", "sizes"),
    [
        (42, {}, "blocks", [3, 3, 1]),
        (28, {}, "blocks", [2, 2, 2, 1]),
        (17, {}, "blocks", [1] * 7),
        (20, {"pattern": "outages", "rate": 0.15}, "blocks", [3, 3, 1]),
        (42, {"pattern": "tail"}, "blocks", [7]),
        (42, {"pattern": "own"}, "test", [2, 2, 2, 1]),
        (42, {"pattern": "outages", "rate": 0.1}, "test", [6, 1]),
        (42, {"pattern": "tail", "every_sensor": True}, "test", [7]),
    ],
)
def test_no_trial_sees_or_scores_a_test_cell_of_a_repeat_that_takes_its_choice(
    tmp_path, days, gaps, validation, sizes
):
    tune = {"check": True, "gaps": validation}
    search = Search(tmp_path, {"hill": weather(days)}, repeats=7, gaps=gaps, tune=tune)
    assert list(map(len, search.pools)) == sizes
    drawn = {}
    for name, case in product(("test", "validation", "check"), search.cases):
        job = case.masks[name]
        avoid, series = [drawn[key] for key in job.avoid], search.series[job.series]
        drawn[job.key] = draw_mask(job.scenario, series, job.seed, avoid, tests=job.tests or 1)
    for study in search.studies:
        tested = np.any([drawn[case.masks["test"].key].scored for case in study.cases], axis=0)
        for name, case in product(("validation", "check"), study.cases):
            mask = drawn[case.masks[name].key]
            assert mask.hidden[tested].all() and not mask.scored[tested].any()
            assert not (mask.scored & drawn[case.masks[OTHER[name]].key].scored).any()
            assert mask.scored.sum(axis=0).min() >= 24 and (~mask.hidden).mean(axis=0).min() > 0.25


@pytest.mark.parametrize(
    ("keys", "pools"),
    [
        ({}, 1),
        ({"fit": {"on": "past", "split": [0.5, 0.25, 0.25]}}, 1),
        ({"tune": {"pool": "repeats"}}, 2),
        ({"neighbours": True}, 2),
        ({"fit": {"on": "composite", "split": [0.5, 0.25, 0.25]}}, 2),
        ({"gaps": [{}, {"pattern": "cells"}]}, 2),
        ({"preset": "edge46"}, 6),
    ],
)
def test_stations_share_a_search_unless_one_sees_anothers_readings(tmp_path, keys, pools):
    assert len(Search(tmp_path, **keys).pools) == pools


@pytest.mark.parametrize(("pool", "third"), [("none", 16), ("stations", None)])
def test_a_start_serves_no_case_whose_test_cells_may_have_chosen_it(tmp_path, pool, third):
    row = {"model": "DLinear", "scenario": "own", "pool": pool}
    rows = [
        row | {"station": station, "repeat": repeat, "params": {"d_model": width}}
        for station, repeat, width in [("hill", 0, 8), ("hill", 1, 24), ("port", 0, 16)]
    ]
    (tmp_path / "best.json").write_text(json.dumps(rows))
    search = Search(tmp_path, {"hill": weather(42)}, tune={"start_from": "best.json"})
    assert search.pools == [{("hill", repeat)} for repeat in range(3)]
    assert [study.start and study.start["d_model"] for study in search.studies] == [8, 24, third]


@pytest.mark.parametrize(
    ("days", "keys", "label"),
    [
        (42, {}, "own"),
        (42, {"gaps": {"pattern": "faults"}}, "faults 5%"),
        (42, {"gaps": {}}, "2%+7d"),
        (14, {"gaps": {}}, "3%+4d"),
        (42, {"tune": {"block": "2d"}}, "3%+2d"),
        (42, {"preset": "edge46"}, "3%+4d"),
    ],
)
def test_trials_face_the_tests_kind_of_gap_unless_told_otherwise(tmp_path, days, keys, label):
    search = Search(tmp_path, {"hill": weather(days)}, **keys)
    assert {case.masks["validation"].scenario.label for case in search.cases} == {label}


@pytest.mark.parametrize(("space", "most"), [({}, 6), ({"DLinear": {"epochs": [3, 9]}}, 9)])
def test_a_search_keeps_within_the_sweeps_epochs_unless_its_space_says_otherwise(
    tmp_path, space, most
):
    jobs = Search(tmp_path, epochs=6, tune={"space": space}).run(bowl)
    assert max(job.job.params["epochs"] for job in jobs) == most


def test_a_lead_that_rests_on_one_case_does_not_replace_the_compact_configuration(tmp_path):
    search = Search(tmp_path, params=ONLY_WIDTH, epochs=6, tune=WIDTHS)
    compact = search.cases[0].spec.compact_params(catalogue.entry("DLinear"))

    def error(job, params):
        is_lucky = (job.station, job.repeat) == ("hill", 0)
        return 1 if params == compact else 0.5 if is_lucky else 1.01

    notes = {job.note for job in of_role(search.run(error), "tuned")}
    assert (
        all("compact configuration: no trial clearly beat it" in note for note in notes) and notes
    )


def test_only_the_named_models_are_tuned(tmp_path):
    keys = {"name": "a", "stations": "a.csv", "models": ["TiDE", "SAITS", "TRMF"]}
    spec = parse_sweep(keys | {"tune": {"models": "networks"}}, tmp_path)
    assert [name for name in spec.models if spec.search_space(catalogue.entry(name))] == [
        "TiDE",
        "SAITS",
    ]


def test_the_papers_search_has_the_slots_and_keys_of_the_first_release(tmp_path):
    keys = {"name": "a", "stations": "a.csv", "preset": "edge46", "repeats": 2}
    keys |= {"models": ["TiDE", "SAITS", "TRMF"], "params": {"all": {"batch_loader": True}}}
    spec = parse_sweep(keys | {"tune": {"check": True}}, tmp_path)
    both = cases(spec, {"hill": {"test": "digest"}}, {"digest": 2016})
    searches = studies(both, "pc", list(map(catalogue.entry, spec.models)), spec.tune, {})
    jobs = [job for case in both for job in case.mask_jobs()]
    jobs += [job for study in searches for job in study.jobs(at_once=1)]
    assert fingerprint(sorted((job.slot, job.job.key) for job in jobs))[:16] == "04b78e49bafe64c0"
