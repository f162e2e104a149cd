import pytest

from .outcomes import Runner

#: About 95% of the generated calls succeed. Far fewer would make the properties vacuous.
MIN_SUCCESS_FRACTION = 0.75


@pytest.fixture
def runner():
    """Yield one `Runner` for all examples of a test, and check that most calls succeeded."""
    runner = Runner()
    yield runner
    print(f"{runner.success_count} of {runner.call_count} generated calls succeeded")
    assert runner.success_count >= MIN_SUCCESS_FRACTION * runner.call_count
