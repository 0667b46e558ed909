"""Law 8: no action on one sweep changes another, and an action does what it says and no more.

A seeded walk takes users' actions on a few sweeps that share jobs, between which a board starts
jobs, ends them and dies. After each action, all that can be seen of the other sweeps is compared
with what it was. `LAWS_TIMES=20` takes twenty times as many walks.

The manual states two exceptions, which the walk allows and no others: a failed job that one sweep
runs again runs again for all that have it, and a class's pace is learnt from the jobs that remain.
"""

import os
import random
from contextlib import suppress
from dataclasses import replace
from itertools import product

import pytest
from sqlalchemy import text

import gapfarm
from gapfarm.errors import FarmError
from gapfarm.states import UNFINISHED, Cause
from gapfarm.store import actions, classes, queue, workers
from gapfarm.store.actions import RetryFilter
from gapfarm.store.history import pace
from gapfarm.store.queue import AttemptResult
from gapfarm.store.sweeps import all_sweeps
from gapfarm.store.tables import WorkerRow
from gapfarm_orchestrator.sweeps.status import Status
from gapfarm_orchestrator.sweeps.submission import Submission
from tests.commands import QUICK_GAPS, sql, weather, write_sweep
from tests.conftest import PLUGINS
from tests.core.store.conftest import db  # noqa: F401
from tests.core.store.plans import ready
from tests.mcdm.sweeps import FACTS
from tests.orchestrator.test_archive import last_row, rewritten

WALKS, STEPS = int(os.environ.get("LAWS_TIMES", "1")), 50
NAMES, MODELS = ("a", "b", "c"), ("Lerp", "Mean", "line")
OWN, ARCHIVED = "nano", ("nano", "orin")
"""The class of this farm's board, and those of other farms' archives, whose hardware is `FACTS`."""
OUR_FACTS = replace(FACTS, power_mode="7W", meter=None)
ENDINGS = [*[None] * 3, Cause.ERROR, Cause.TIMEOUT]
STOPPED = ("paused", "cancelled")
JOBS = text(
    "SELECT s.name AS sweep, j.id, j.model, j.state, j.result, j.place, j.imported FROM jobs j"
    " LEFT JOIN links l ON l.job_id = j.id LEFT JOIN sweeps s ON s.id = l.sweep_id"
)
RESULTS = text(
    "SELECT sweep, job_id, model, repeat, state, hardware, mae, cause FROM results ORDER BY job_id"
)
RUNNING_IN_NAME_ONLY = text(
    "SELECT job_id FROM attempts a JOIN jobs j ON j.id = a.job_id"
    " WHERE a.outcome = 'running' AND (j.state <> 'running' OR j.attempts <> a.number)"
)


def join(connection, hardware, facts):
    """As a worker does that can run anything."""
    row = WorkerRow(name="board", host="host", hardware=hardware, versions={}, board={})
    classes.make_room(connection, hardware, facts)
    worker = workers.join(connection, row, facts, lease_s=3600)
    revisions = [f"{model} revision {number}" for model in MODELS for number in (1, 2)]
    abilities = ["the numpy runtime", "submitted code (numpy)", *revisions]
    workers.declare(connection, worker, abilities, fault=None)
    classes.adopt(connection, hardware)
    return worker


def submit(farm, submission, hardware, priority=None):
    with farm.db.planning_lock(submission.spec.name) as connection:
        submission.submit(connection, [hardware], priority, replace=True)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """A sweep that has been read once, and whose keys the walks then change."""
    folder = tmp_path_factory.mktemp("template")
    models = [*MODELS[:2], str(PLUGINS / "line.py")]
    path = write_sweep(folder, {"hill": weather(days=6)}, models=models, gaps=QUICK_GAPS)
    return Submission.read(gapfarm.Farm(home=folder).db, path)


@pytest.fixture(scope="module")
def archives(template, tmp_path_factory):
    """Of each class: one that is unfinished, one that is whole, and some that have been edited."""
    folder, found = tmp_path_factory.mktemp("archives"), []
    for hardware in ARCHIVED:
        farm = gapfarm.Farm(home=folder / hardware)
        submit(farm, template, hardware)
        for number, steps in enumerate((2, 10)):
            with farm.db.planning_lock() as connection:
                worker = join(connection, hardware, FACTS)
                for _ in range(steps):
                    for job_id in ready(connection)[:1]:
                        job = queue.claim(connection, job_id, worker, lease_s=3600)
                        queue.finish(connection, job, AttemptResult(metrics={"mae": 9.0}))
            found.append(farm.sweep("trial").archive(folder / f"{hardware}-{number}.zip"))
        whole = found[-1]
        for number, edit in enumerate(
            [last_row("jobs", work=0.0), last_row("attempts", ended_at=None)], start=2
        ):
            found.append(rewritten(whole, folder / f"{hardware}-{number}.zip", edit))
    return found


class Look:
    """The farm at one moment."""

    def __init__(self, db):  # noqa: F811
        with db.read() as connection:
            self.jobs = connection.execute(JOBS).all()
            self.statuses = {s.name: Status.of(connection, s) for s in all_sweeps(connection)}
            self.results = connection.execute(RESULTS).all()
            self.paces = [pace(connection, hardware).by_model for hardware in ARCHIVED]
            assert not connection.execute(RUNNING_IN_NAME_ONLY).all()
        # A worker will run these, or is running them, unless someone acts.
        self.wanted = self.ids(lambda job: job.state in UNFINISHED and job.place is not None)

    def ids(self, condition=lambda job: True, of=None):
        return {job.id for job in self.jobs if of in (None, job.sweep) and condition(job)}

    def failed(self, name):
        return self.ids(lambda job: job.state == "failed", of=name)

    def only_of(self, name):
        return self.ids(of=name) - self.ids(lambda job: job.sweep not in (name, None))

    def seen(self, name):
        """What the sweep's owner sees, but for the time left and the sweeps that are ahead."""
        status = replace(self.statuses[name], left_s=None, behind=[])
        return status, [row for row in self.results if row.sweep == name]


class Walk:
    def __init__(self, seed, template, archives):
        self.rng, self.template, self.archives = random.Random(seed), template, archives
        self.farm, self.running = gapfarm.Farm(), []
        self.db = self.farm.db
        with self.db.planning_lock() as connection:
            self.worker = join(connection, OWN, OUR_FACTS)

    def may_join(self):
        """Which of a few boards the farm would take."""
        taken = set()
        with self.db.planning_lock() as connection:
            for board in product(ARCHIVED, (FACTS, OUR_FACTS)):
                trial = connection.begin_nested()
                with suppress(FarmError):
                    join(connection, *board)
                    taken.add(board)
                trial.rollback()
        return taken

    # What users do. Each checks what it says of its own sweep, and returns the farm after it.

    def submit(self, name, before):
        """This is an edit too, where the sweep exists."""
        keys = {
            "name": name,
            "models": tuple(self.rng.sample(MODELS, k=2)),
            "repeats": self.rng.choice([1, 2, 3]),
        }
        edited = replace(self.template, spec=self.template.spec.model_copy(update=keys))
        submit(self.farm, edited, OWN, priority=self.rng.choice([None, 5]))
        after = Look(self.db)
        assert after.statuses[name].total == 2 * keys["repeats"]
        assert after.statuses[name].state in ("running", "finished")
        return after

    def load(self, name, before):
        self.farm.import_sweep(self.rng.choice(self.archives), name=name)
        after = Look(self.db)
        assert after.wanted == before.wanted
        return after

    def pause(self, name, before):
        actions.pause(self.db, name)
        after = Look(self.db)
        assert not after.wanted & before.only_of(name)
        return after

    def cancel(self, name, before):
        actions.cancel(self.db, name)
        after = Look(self.db)
        assert not after.wanted & before.only_of(name) and after.statuses[name].settled
        return after

    def resume(self, name, before):
        actions.resume(self.db, name)
        after = Look(self.db)
        assert after.ids(lambda job: not job.result, of=name) <= after.wanted | after.failed(name)
        return after

    def retry(self, name, before):
        finished = self.rng.random() < 0.6
        ended = before.failed(name) | before.ids(lambda job: finished and job.result, of=name)
        if not (models := {job.model for job in before.jobs if job.id in ended} - {None}):
            return before
        model = self.rng.choice(sorted(models))
        said = actions.retry(self.db, name, RetryFilter(finished=finished, models=[model]))
        after = Look(self.db)
        asked = ended & before.ids(lambda job: job.model == model)
        masks = before.ids(lambda job: job.model is None)
        # A mask that failed is drawn again, and all the jobs that failed for want of it follow.
        beside = after.wanted - before.wanted - asked - masks
        assert asked <= after.wanted and beside <= before.failed(name)
        assert said == len(asked | beside)
        was, now = before.statuses[name], after.statuses[name]
        if was.state in STOPPED and was.ended < was.total:
            assert now.state == was.state
        assert not now.settled
        return after

    def delete(self, name, before):
        actions.delete(self.db, name)
        after = Look(self.db)
        assert name not in after.statuses and not after.wanted & before.only_of(name)
        return after

    # What happens meanwhile.

    def work(self):
        with self.db.write() as connection:
            workers.stay_alive(connection, self.worker, for_s=3600)
            for _ in range(self.rng.choice([0, 2, 6])):
                for job_id in self.rng.sample(ids := ready(connection), k=min(len(ids), 1)):
                    job = queue.claim(connection, job_id, self.worker, lease_s=3600)
                    self.running += [job] if job else []
                if self.running and self.rng.random() < 0.75:
                    job = self.running.pop(self.rng.randrange(len(self.running)))
                    cause, metrics = self.rng.choice(ENDINGS), {"mae": self.rng.random()}
                    queue.finish(connection, job, AttemptResult(cause, cause and "no", metrics))
        if self.rng.random() < 0.2:
            self.running.clear()  # The board has died, and nobody knows it yet.

    def act(self):
        name, before = self.rng.choice(NAMES), Look(self.db)
        changes = [self.submit, self.pause, self.resume, self.cancel, self.delete]
        changes += [self.retry] * 3
        beginnings = [self.submit, self.submit, self.load]
        action = self.rng.choice(changes if name in before.statuses else beginnings)
        print(action.__name__, name)
        after = action(name, before)

        for other in before.statuses.keys() - {name}:
            if before.failed(other) == after.failed(other):
                assert after.seen(other) == before.seen(other)
            else:
                assert action == self.retry
        if before.ids(lambda job: job.result and not job.imported) <= after.ids():
            assert after.paces == [pytest.approx(each) for each in before.paces]
        if action in (self.load, self.delete):
            assert self.may_join() == {(OWN, OUR_FACTS), ("orin", OUR_FACTS), ("orin", FACTS)}


@pytest.mark.parametrize("seed", range(WALKS))
def test_an_action_does_what_it_says_and_changes_no_other_sweep(db, template, archives, seed):  # noqa: F811
    walk = Walk(f"{seed} {db.is_sqlite}", template, archives)
    for _ in range(STEPS):
        walk.work()
        walk.act()

    for name in walk.farm.sweep_names():
        actions.delete(db, name)
    assert not sql("SELECT id FROM jobs") and not sql("SELECT digest FROM series")
    assert sql("SELECT name FROM hardware_classes") == [{"name": OWN}]
    assert sql("SELECT id FROM workers") == [{"id": walk.worker.id}]


def test_a_board_takes_its_name_from_an_imported_class_whose_sweep_keeps_its_results(
    db,  # noqa: F811
    template,
    archives,
):
    farm = gapfarm.Farm()
    submit(farm, template, "orin")
    theirs = farm.import_sweep(archives[5], name="theirs")
    before = theirs.results()
    with db.planning_lock() as connection:
        join(connection, "orin", OUR_FACTS)
    after = theirs.results()
    assert {*after.hardware, *after.ran_on, *theirs.status().hardware} == {"orin-2"}
    assert after[["job_id", "state", "mae"]].equals(before[["job_id", "state", "mae"]])
    ours = farm.sweep("trial").status()
    assert (ours.state, ours.hardware) == ("running", ["orin"])
