import pytest

from tests.support.processes import commit_all, write_files


@pytest.fixture(autouse=True)
def repository(project):
    write_files({f"{name}/old": f"{name}\n" for name in "abcd"} | {"notes": "1\n2\n3\n4\n5\n6\n"})
    commit_all()


@pytest.fixture
def outside(project):
    """A folder where workers can leave word of what they did."""
    (project.parent / "outside").mkdir()
    return project.parent / "outside"
