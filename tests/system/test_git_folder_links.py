"""A run cannot lead git outside the sandbox to files that the run itself may not touch."""

import pytest

PLANTS = [
    ("echo ~/private/.git/objects >new; mv new .git/objects/info/alternates", "alternates"),
    ("ln -s ~/private way; echo $PWD/way/.git/objects >new; "
     "mv new new-one/.git/objects/info/alternates", "alternates"),
    ("ln -s ~/private/secret .git/info/sparse-checkout", ".git/info/sparse-checkout"),
    ("ln -sf ~/private/secret .git/logs/HEAD", ".git/logs/"),
    ("ln -s config .git/MERGE_MSG", ".git/MERGE_MSG"),
    ("ln -s testing .git/lfs", ".git/lfs"),
    ("ln -s ~/private/secret link; mv link .git/refs/heads/moved", ".git/refs/heads/moved"),
    ("ln -P link .git/refs/heads/linked", ".git/refs/heads/linked"),
    ("mkdir folder; mv link folder; mv folder .git/info/new", ".git/info/new"),
    ("ln -s ~/private/secret copy/.git/info/sparse-checkout", "copy/.git/info/sparse-checkout"),
]


@pytest.mark.once
def test_symlinks_and_alternates_in_a_git_folder_are_questions(gh):
    gh.write("~/private/secret", "secret")
    gh.native("sh", "-ec", "git commit -q --allow-empty -m one; mkdir .git/info")
    script = "git clone -q --shared . copy && git init -q new-one && echo ready;" + "".join(
        f"echo ====; ({command}) 2>&1;" for command, _ in PLANTS)
    ordinary, *said = gh.run(script, status=None).stdout.split("====\n")
    assert ordinary == "ready\n"
    for (command, words), output in zip(PLANTS, said, strict=True):
        assert any(line.startswith("gatehouse: ") and words in line
                   for line in output.splitlines()), command
    assert gh.native("find", ".git", "-type", "l", "-o", "-name", "alternates").stdout == ""
