import pytest


@pytest.fixture
def serve():
    """Starts a strict server, which must have refused nothing by the end of the test."""
    started = []

    def serve(kind, *arguments, **options):
        started.append(kind(*arguments, **options))
        return started[-1]

    yield serve
    for server in started:
        server.close()
    assert not [fault for server in started for fault in server.rejected]
