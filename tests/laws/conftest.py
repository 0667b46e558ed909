import pytest

pytest.register_assert_rewrite("tests.laws.truth")


@pytest.fixture(scope="module", autouse=True)
def few_draws():
    """No law is about a summary's bounds, whose hundred draws would take most of the time."""
    from gapfarm.filling.filled import FilledRecord

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(FilledRecord.draws, "__defaults__", (5,))
        yield
