import pytest

from own_graphs import BUILDERS, shell_tool


@pytest.fixture
def tools(ran):
    return [shell_tool(ran)]


@pytest.fixture(params=BUILDERS)
def build(request):
    return request.param
