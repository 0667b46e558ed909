"""Asks the farm in the background, so that no page waits for it and no viewer adds to its load.

All viewers share each answer. A question is asked again only after a rest twenty times as long as
it took to answer, and only while some page still shows it.
"""

import logging
import math
import os
import threading
import time
from collections.abc import Callable, Hashable
from concurrent import futures
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Literal, TypeAlias, TypeVar, get_args

from joblib.externals.loky import ProcessPoolExecutor
from joblib.externals.loky.process_executor import ShutdownExecutorError

from gapfarm.errors import FarmError, GapfarmError, InputError
from gapfarm.settings import Settings
from gapfarm.wording import PAGE_LABELS
from gapfarm_orchestrator.api.farm import Farm
from gapfarm_orchestrator.web.controls import LABELS

log = logging.getLogger(__name__)

T = TypeVar("T")
WorkKind: TypeAlias = Literal["database", "drawing", "ranking", "writing", "filling", "training"]
"""Each kind has a queue, so waits for no other. All but the first have a process of their own."""

_REST_FACTOR = 20
_LEAST_REST_S = 1.5
_ABANDONED_S = 10
_MOST_KEPT = 100
_IDLE_PROCESS_S = 600


@dataclass(frozen=True)
class Answer(Generic[T]):
    value: T | None = None
    error: GapfarmError | None = None
    """A fault of the farm's leaves the last `value` standing beside it."""
    version: Hashable = None
    at: float = -math.inf
    """When it was asked for, on the monotonic clock."""

    @property
    def pending(self) -> bool:
        return self.value is None and self.error is None

    @property
    def age_s(self) -> float:
        return time.monotonic() - self.at


@dataclass
class _Question:
    answer: Answer[Any] = field(default_factory=Answer)
    asking: futures.Future[None] | None = None
    rests_until: float = -math.inf
    wanted_at: float = 0.0


class WorkQueues:
    """Slow work runs in processes of low priority, which end when they have long been idle."""

    def __init__(self, farm: Farm) -> None:
        self._farm = farm
        self._threads = {
            work_kind: futures.ThreadPoolExecutor(3 if work_kind == "database" else 1)
            for work_kind in get_args(WorkKind)
        }
        self._processes: dict[WorkKind, Any] = {}

    def queue(self, work_kind: WorkKind, task: Callable[[], T]) -> futures.Future[T]:
        return self._threads[work_kind].submit(task)

    def call(self, work_kind: WorkKind, work: Callable[..., T], *arguments: Any) -> tuple[T, float]:
        """`work(farm, *arguments)` and the seconds that it took, for a task of that kind."""
        try:
            if work_kind == "database":
                return _timed(self._farm, work, *arguments)
            if work_kind not in self._processes:
                self._processes[work_kind] = ProcessPoolExecutor(
                    1,
                    timeout=_IDLE_PROCESS_S,
                    initializer=_yield,
                    initargs=(work_kind,),
                    env={"OMP_NUM_THREADS": "1"},
                )
            process = self._processes[work_kind]
            return process.submit(_timed_apart, self._farm.settings, work, *arguments).result()
        except ShutdownExecutorError:
            raise FarmError("the page is closing") from None
        except futures.BrokenExecutor:
            del self._processes[work_kind]
            raise FarmError(
                "the process that did this was killed, maybe for lack of memory"
            ) from None
        except GapfarmError:
            raise
        except Exception as error:
            log.exception("%s failed", work.__name__)
            raise FarmError(f"{type(error).__name__}; the log of `gapfarm ui` has more") from None

    def close(self) -> None:
        for threads in self._threads.values():
            threads.shutdown(wait=False, cancel_futures=True)
        for process in list(self._processes.values()):
            process.shutdown(kill_workers=True)


def _yield(work_kind: WorkKind) -> None:
    """A fill takes seconds, and its viewer has nothing else to look at. It yields to no one."""
    if hasattr(os, "nice") and work_kind != "filling":
        os.nice(19)


def _timed_apart(settings: Settings, work: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    farm = Farm()
    farm.settings = settings
    return _timed(farm, work, *arguments)


def _timed(farm: Farm, work: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    PAGE_LABELS.set(LABELS)
    started = time.monotonic()
    return work(farm, *arguments), time.monotonic() - started


class Answers:
    def __init__(self, queues: WorkQueues) -> None:
        self._queues = queues
        self._questions: dict[Hashable, _Question] = {}
        self._lock = threading.Lock()
        self._changed_at = -math.inf

    def get(
        self,
        work_kind: WorkKind,
        work: Callable[..., T],
        *arguments: Hashable,
        wait_s: float,
        version: Hashable = None,
        eager: bool = False,
    ) -> Answer[T]:
        """The latest answer to `work(farm, *arguments)`, after waiting a little for a new one.

        An answer to the same `version` is never worked out again. `eager` skips the rest.
        """
        now = time.monotonic()
        with self._lock:
            question = self._questions.pop((work, arguments), None) or _Question()
            self._questions[work, arguments] = question  # The last to be wanted stands last.
            if len(self._questions) > _MOST_KEPT:
                del self._questions[next(iter(self._questions))]
            question.wanted_at, last = now, question.answer
            holds = version is not None and version == last.version
            eager &= not isinstance(last.error, FarmError)
            rested = eager or now >= question.rests_until or last.at < self._changed_at
            if rested and not holds and (question.asking is None or question.asking.done()):
                question.asking = self._queues.queue(
                    work_kind, lambda: self._ask(question, version, work_kind, work, *arguments)
                )
        if question.asking:
            futures.wait([question.asking], max(wait_s, 0))
        return question.answer

    def expire(self) -> None:
        """Someone has changed the farm, and expects to see it."""
        self._changed_at = time.monotonic()

    def predates_a_change(self, answer: Answer[Any]) -> bool:
        """Whether it is about to be replaced, having been asked for before the last `expire`."""
        return answer.version is None and answer.error is None and answer.at < self._changed_at

    def _ask(
        self,
        question: _Question,
        version: Hashable,
        work_kind: WorkKind,
        work: Any,
        *arguments: Any,
    ) -> None:
        began = time.monotonic()
        if began - question.wanted_at > _ABANDONED_S:
            return
        try:
            value, took_s = self._queues.call(work_kind, work, *arguments)
            question.answer = Answer(value, version=version, at=began)
        except InputError as error:
            took_s = min(time.monotonic() - began, 0.5)
            question.answer = Answer(error=error, version=version, at=began)
        except GapfarmError as error:
            took_s = 0.1 if work_kind == "database" else time.monotonic() - began
            question.answer = replace(question.answer, error=error, version=None)
        question.rests_until = time.monotonic() + max(_LEAST_REST_S, _REST_FACTOR * took_s)
