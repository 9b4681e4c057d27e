"""Finding the project and its store."""

from pathlib import Path

import pytest

import pawl
from tests.support.processes import commit_all, git


def test_the_project_is_the_nearest_marked_folder_upward(project, monkeypatch):
    Path("a/b").mkdir(parents=True)
    monkeypatch.chdir("a/b")
    assert pawl.open().store == project / "a/b/.pawl"
    git("init", "-q", project)
    assert (pawl.open().project, pawl.open().store) == (project, project / ".git/pawl")


def test_worktrees_share_one_store(project):
    commit_all()
    git("worktree", "add", "-q", "../linked")
    assert pawl.open(project="../linked").store == project / ".git/pawl"


@pytest.mark.parametrize("folder", ["~", "/"])
def test_home_and_the_root_are_never_inferred(folder, monkeypatch):
    monkeypatch.chdir(Path(folder).expanduser())
    with pytest.raises(pawl.UsageError, match="--project"):
        pawl.open()


def test_a_repository_of_dotfiles_is_not_taken_for_the_project(monkeypatch):
    git("init", "-q", Path.home())
    work = Path.home().resolve() / "work"
    work.mkdir()
    monkeypatch.chdir(work)
    assert pawl.open().store == work / ".pawl"
