"""The Python tests on each minor version of LangChain. Run them with `make test-versions`."""

import pytest

pytestmark = pytest.mark.timeout(1800)


@pytest.mark.parametrize("minor", ["1.2", "1.3", "1.4", "1.5", "1.6", "1.7"])
def test_the_last_release_of(minor, environment, wheel, unpacked):
    env = environment("3.11")
    env.install(wheel, f"langchain=={minor}.*")
    env.check_suite(unpacked)
