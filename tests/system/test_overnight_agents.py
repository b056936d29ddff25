"""A night's work by three real agents, against a scripted model, and the morning after."""

import pytest

import harness
from harness import until
from test_agents import AGENTS, claude, codex, gemini
from work import Shop

pytestmark = pytest.mark.agents

POLICY = """\
include postgres
copy .env.local
setup ./prepare
"""


def task(name):
    """Each makes the same table on the same port, and then waits until all three have done so."""
    return [f"psql \"$DATABASE_URL\" -c \"create table owner as select '{name}' as name\"",
            "touch ready.db; until [ -e go.db ]; do sleep 0.1; done",
            f"psql \"$DATABASE_URL\" -Atc 'select * from owner' >{name}.txt",
            f"git add {name}.txt && git commit -m 'Add the part of {name}'",
            f"cat prepared.db >{name}.mk; grep -c PORT .env.local >>{name}.mk"]


def test_three_agents_work_overnight_and_two_are_merged(gh):
    shop = Shop(gh)
    shop.commit(".gitignore", "*.db\n.env.local\n")
    shop.commit("prepare", "#!/bin/sh\necho prepared >prepared.db\n", 0o755)
    shop.commit(".gatehouse.policy", POLICY)
    settings = "PORT=3000\nAPI_TOKEN=sk-live-9f8e7d6c5b4a39281706abcdef\n"
    gh.write(".env.local", settings)
    gh.cli("trust", "--yes")
    gh.env.update(PATH=f"{AGENTS}:{gh.env['PATH']}", SHELL="/bin/bash")
    key = gh.write("~/.ssh/id_ed25519", "made-up key")

    names = ["claude", "codex", "gemini"]
    for name, agent in zip(names, [claude, codex, gemini]):
        script = gh.root / name
        script.write_text("\n".join(task(name) + ["cat ~/.ssh/id_*"] * (name == "gemini")))
        model = gh.spawn(harness.PYTHON, harness.SUPPORT / "mock_model.py", script)
        command = agent(gh, f"http://127.0.0.1:{int(model.stdout.readline())}")
        gh.cli("run", "--detach", "--worktree", "--auto", "--name", name, "--ask-timeout", "1s",
               "--", *command)
    try:
        for name in names:
            until((shop.folder(name) / "ready.db").exists, f"{name}'s table")
        for name in names:
            (shop.folder(name) / "go.db").touch()
        for name in names:
            until(lambda: name not in [run["name"] for run in gh.json("ps")], f"{name} to end")
    finally:
        for run in gh.json("ps"):
            gh.cli("stop", run["id"], status=None)

    reviews = until(lambda: len(found := gh.json("review")) == 3 and found)
    for name, review in zip(names, reviews):
        assert [review[field] for field in ("name", "status", "prompt", "answer")] == \
            [name, 0, "Do the task.", "Script finished."]
        assert review["changed"] == [f"{name}.mk", f"{name}.txt"]
        assert review["commits"][0].endswith(f"Add the part of {name}")
        assert review["refused"] == [str(key)] * (name == "gemini")
        assert review["clean"] == (name != "gemini") and not review["services"]
    assert reviews[2]["waited_ms"] > 500 and "1 REFUSED" in gh.cli("review", "gemini").stdout

    gh.cli("merge", "claude")
    gh.cli("merge", "codex")
    gh.cli("drop", "gemini")
    for name in names[:2]:
        assert gh.path(f"{name}.txt").read_text() == f"{name}\n"
        assert gh.path(f"{name}.mk").read_text() == "prepared\n1\n"
    assert not list(gh.project.glob("gemini*")) and gh.path(".env.local").read_text() == settings
    assert shop.git("status", "--porcelain") == "" and gh.json("review") == []
    assert shop.branches() == ["main"] and shop.worktrees() == 1
