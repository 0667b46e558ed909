"""How often the page asks the farm."""

import threading

import pytest

import gapfarm
from gapfarm.errors import Unreachable
from gapfarm_orchestrator.web.answers import Answers, WorkQueues


class Counter:
    """A question whose answer is how often it has been asked."""

    def __init__(self):
        self.calls, self.down, self.may_end = 0, False, threading.Event()
        self.may_end.set()

    def __call__(self, farm):
        self.may_end.wait()
        if self.down:
            raise Unreachable("down")
        self.calls += 1
        return self.calls


@pytest.fixture
def answers():
    queues = WorkQueues(gapfarm.Farm())
    yield Answers(queues)
    queues.close()


def test_viewers_share_one_answer_and_none_waits_for_it(answers):
    question = Counter()
    question.may_end.clear()
    assert all(answers.get("database", question, wait_s=0).pending for _ in range(50))
    question.may_end.set()
    assert {answers.get("database", question, wait_s=30).value for _ in range(50)} == {1}
    answers.expire()
    assert answers.get("database", question, wait_s=30).value == 2


def test_an_answer_is_worked_out_once_for_each_version(answers):
    question = Counter()
    found = [
        answers.get("database", question, wait_s=30, version=version, eager=eager)
        for version, eager in [("a", True), ("a", True), ("b", False), ("b", True)]
    ]
    assert [(each.value, each.version) for each in found] == [(1, "a")] * 3 + [(2, "b")]


def test_the_last_answer_stands_through_an_outage(answers):
    question = Counter()
    answers.get("database", question, wait_s=30)
    question.down = True
    answers.expire()
    answer = answers.get("database", question, wait_s=30)
    assert (answer.value, str(answer.error)) == (1, "down")
