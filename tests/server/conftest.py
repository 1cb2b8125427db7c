import pytest

from tests.server.running import serving


@pytest.fixture(scope="session")
def server():
    with serving() as running:
        yield running


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param
