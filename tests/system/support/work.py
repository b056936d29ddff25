"""A repository in which runs leave work in worktrees."""

import os


class Shop:
    def __init__(self, gh):
        self.gh = gh
        for name, text in {"file": "one\n", "gone": "gone\n", "dir/old": "old\n" * 20,
                           ".gitignore": "*.db\n"}.items():
            gh.write(name, text)
        self.git("add", "-A")
        self.git("commit", "-qm", "first")

    def git(self, *arguments):
        return self.gh.native("git", *arguments).stdout

    def commit(self, name, text, mode=None):
        self.gh.write(name, text, mode)
        self.git("add", name)
        self.git("commit", "-qm", name)

    def work(self, name, script, flags=(), **options):
        return self.gh.run(script, flags=["--worktree", "--name", name, *flags], **options)

    def folder(self, name):
        [folder] = self.gh.path("~/.local/share/gatehouse/worktrees").glob(f"project-*/{name}")
        return folder

    def branches(self):
        return self.git("branch", "--format=%(refname:short)").split()

    def worktrees(self):
        return len(self.git("worktree", "list").splitlines())

    def everything(self):
        """Every byte of the repository and its worktrees."""
        return {path: os.readlink(path) if path.is_symlink() else path.read_bytes()
                for top in (self.gh.project, self.gh.path("~/.local/share/gatehouse"))
                for path in top.rglob("*") if not path.is_dir()}
