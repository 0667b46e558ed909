"""Loading an archived sweep into a farm: whole, or not at all."""

from dataclasses import asdict
from pathlib import Path

from gapfarm.errors import InputError
from gapfarm.forms import from_arguments
from gapfarm.store.database import Database
from gapfarm.store.importing import Loading
from gapfarm.store.links import Changes
from gapfarm.store.progress import has_unfinished_jobs, tallies
from gapfarm.store.sweeps import find_sweep, get_sweep
from gapfarm.sweep_spec import SweepSpec
from gapfarm.wording import argument, command, storable
from gapfarm_orchestrator.sweeps.archive import open_archive
from gapfarm_orchestrator.sweeps.submission import Origin, Receipt


def import_archive(db: Database, path: Path, name: str | None) -> tuple[str, Receipt]:
    """The sweep's name here, and what its new owner should know."""
    with open_archive(path) as archive:
        spec = archive.sweep["spec"]
        name = from_arguments(SweepSpec, spec | ({} if name is None else {"name": name})).name
        archive.check()  # before the lock is taken
        spec = spec | {"name": name} | ({"awaits_consent": True} if archive.spec.code else {})
        own = {"name": name, "spec": spec, "priority": 0, "problem": None}
        with db.planning_lock(name) as connection:
            if get_sweep(connection, name):
                raise InputError(
                    f'this farm already has a sweep "{name}"; '
                    f"give the imported one another name with {argument('name')}"
                )
            loading = Loading(connection, own | asdict(Origin.of(path)))
            loading.load(archive.rows)
            sweep = find_sweep(connection, name)
            loaded = sum(each.count for each in tallies(connection, sweep.id) if each.model)
            is_unfinished = not sweep.planned or has_unfinished_jobs(connection, sweep.id)
    about = archive.about
    notes = [f"Archived on {about.written_at:%Y-%m-%d} by gapfarm {storable(about.gapfarm)}."]
    notes += [
        f'"{old}" stands for other hardware on this farm, so the sweep\'s class is "{new}" here.'
        for old, new in loading.classes.items()
        if old != new
    ]
    if files := ", ".join(f"{model}.py" for model in archive.spec.code):
        notes.append(f"It holds code ({files}), which runs only with {argument('accept_code')}.")
    if sweep.paused and is_unfinished:
        notes.append(f"It was unfinished, and is paused; {command('resume')} goes on with it.")
    return name, Receipt(notes, Changes(new=0, reused=loaded, kept=0, dropped=0, requeued=0))
