"""Real runs leave a record of their commits. tests/unit/test_known.c has what follows from it."""

import shutil

import pytest

COMMIT = "git commit -q --allow-empty -m run"


@pytest.fixture
def repository(gh):
    gh.native("git", "commit", "-q", "--allow-empty", "-m", "mine")
    return gh


def head(gh):
    return gh.native("git", "rev-parse", "HEAD").stdout.strip()


def stored(gh, name):
    return [path.read_text().splitlines()[1:] for path in gh.state.glob(f"known/*/{name}")]


def test_a_runs_commit_is_recorded(repository):
    gh, mine = repository, head(repository)
    done = gh.run(f"umask 077; {COMMIT}")
    assert done.stderr == ""
    assert stored(gh, "commits") == [[f"clean {mine}", f"run {head(gh)}"]]
    assert stored(gh, "tips") == []


def test_a_run_that_changes_nothing_lasting_stores_nothing(repository):
    repository.run("git log >/dev/null; echo scratch >$(mktemp)")
    assert not (repository.state / "known").exists()


def test_the_next_run_records_the_commit_of_one_that_was_killed(repository):
    gh, mine = repository, head(repository)
    run = gh.start(f"{COMMIT}; echo done; exec sleep 1000")
    assert run.stdout.readline() == "done\n"
    run.kill()
    run.wait()
    assert stored(gh, "tips") == [[f"tip {mine}"]]
    gh.run("touch file")
    assert stored(gh, "commits") == [[f"clean {mine}", f"run {head(gh)}"]]
    assert stored(gh, "tips") == []


@pytest.mark.once
def test_prune_drops_only_the_records_of_projects_that_are_gone(repository):
    gh = repository
    gh.run(COMMIT)
    gh.run("touch file", cwd=gh.outside)
    shutil.rmtree(gh.outside)
    gh.cli("prune", "--older-than", "30d", "--dry-run")
    assert len(stored(gh, "project")) == 2
    gh.cli("prune", "--older-than", "30d")
    assert stored(gh, "project") == [[str(gh.project)]]
    assert len(stored(gh, "commits")) == 1
