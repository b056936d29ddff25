"""`make install`, the package, the man pages and the shells' completion."""

import re
import shutil

import pytest

from harness import BINARY, BUILD, SOURCE
from screen import Screen

pytestmark = pytest.mark.once
COMPLETIONS = SOURCE / "share/completions"


def make_without_building(gh, *arguments):
    """In a tree of links, with the binary under test taken to be up to date."""
    tree = gh.root / "tree"
    if not tree.exists():
        (tree / "build").mkdir(parents=True)
        for name in ("Makefile", "README.md", "share", "policies", "audit", "supervisor", "tui"):
            (tree / name).symlink_to(SOURCE / name)
        shutil.copy(BINARY, tree / "build")
    return gh.native("make", "-s", "MAKE=make -o build/gatehouse", "-o", "build/gatehouse",
                     *arguments, cwd=tree).stdout


def files(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_uninstall_removes_all_that_install_made(gh):
    stage = gh.root / "with space"
    where = [f"DESTDIR={stage}", "PREFIX=/opt/x"]
    make_without_building(gh, "install", *where)
    assert {"bin/gatehouse", "share/man/man1/gatehouse.1", "share/man/man5/gatehouse-policy.5",
            "share/bash-completion/completions/gatehouse", "share/zsh/site-functions/_gatehouse",
            "share/fish/vendor_completions.d/gatehouse.fish"} <= files(stage / "opt/x")
    assert '"/opt/x/bin/gatehouse"' in (stage / "opt/x/share/gatehouse/apparmor").read_text()
    make_without_building(gh, "uninstall", *where)
    assert files(stage) == set()


def test_a_tilde_in_the_prefix_is_home_and_the_manuals_links_hold(gh):
    make_without_building(gh, "install", "PREFIX=~/.local")
    manual = gh.home / ".local/share/doc/gatehouse"
    links = {link for page in manual.glob("*.md")
             for link in re.findall(r"]\(([\w/.-]+)[#)]", page.read_text())}
    assert "install.md" in links and links <= files(manual)


def test_install_replaces_a_man_page_that_it_cannot_write(gh):
    where = f"DESTDIR={gh.root}/stage"
    make_without_building(gh, "install", where)
    page = gh.root / "tree/build/gatehouse.1"
    page.write_text("old")
    page.chmod(0o444)
    make_without_building(gh, "-B", "install", where)
    assert page.read_text() == gh.cli("manual").stdout


@pytest.mark.parametrize("goal, packages", [
    ("test", {"patch", "git", "tmux"}),
    ("test-heavy", {"patch", "postgresql"}),
    ("picture", {"git", "curl", "tmux"}),
    ("format", {"clang-format"}),
])
def test_deps_names_what_a_goal_lacks(gh, goal, packages):
    """On a machine that has nothing, not even apt."""
    gh.path("bin").mkdir()
    gh.path("bin/cat").symlink_to(shutil.which("cat"))
    done = gh.native("/bin/sh", SOURCE / "share/build/deps.sh", goal, status=1,
                     env={"PATH": str(gh.path("bin"))})
    assert packages <= set(done.stderr.partition("what Debian calls")[2].split())


@pytest.mark.heavy
def test_the_package_runs_the_demo(gh):
    package = gh.root / "tree" / make_without_building(gh, "deb").strip()
    assert "libseccomp2" in gh.native("dpkg-deb", "--field", package, "Depends").stdout
    gh.native("dpkg-deb", "--extract", package, gh.root / "unpacked")
    shutil.rmtree(gh.root / "tree")
    assert "charts.js" in gh.native(gh.root / "unpacked/usr/bin/gatehouse", "demo").stdout


@pytest.mark.heavy
def test_an_install_from_a_clone_runs_the_demo_with_the_checkout_gone(gh):
    shutil.copytree(SOURCE, gh.project, dirs_exist_ok=True,
                    ignore=lambda at, names: {".git", BUILD.name} if at == str(SOURCE) else ())
    gh.native("sh", "-c", "git add -A && git commit -qm source")
    clone = gh.root / "clone"
    gh.native("git", "clone", "-q", f"file://{gh.project}", clone)
    gh.native("make", "install", f"PREFIX={gh.root}/prefix", "CFLAGS=-O0", cwd=clone, timeout=900)
    shutil.rmtree(clone)
    shutil.rmtree(gh.project)
    assert "charts.js" in gh.native(gh.root / "prefix/bin/gatehouse", "demo", cwd="/").stdout


def candidates(gh, *typed):
    return [line.split("\t")[0] for line in gh.cli("complete", "--", *typed).stdout.splitlines()]


def test_the_man_page_has_every_subcommand_and_option(gh):
    page = gh.cli("manual").stdout.replace("\\-", "-")
    entries = dict(re.findall(r'^\.SS "?(\w+)(.*?)(?=^\.S[SH])', page, re.M | re.S))
    missing = [f"{name} {option}" for name in candidates(gh, "")
               for option in candidates(gh, name, "--")
               if name not in entries or (option != "--help" and option not in entries[name])]
    assert missing == []


def test_an_action_that_takes_files_completes_them(gh):
    assert candidates(gh, "rules", "check", "") == [":files"]
    assert candidates(gh, "rules", "--json", "import", "") == [":files"]
    assert candidates(gh, "rules", "remove", "") == []


def test_help_takes_a_subcommand(gh):
    assert gh.cli("help", "run").stdout == gh.cli("run", "--help").stdout
    assert "unknown subcommand" in gh.cli("help", "rnu", status=2).stderr


def test_the_policy_pages_example_is_a_good_policy(gh):
    page = (SOURCE / "share/man/gatehouse-policy.5").read_text()
    example = re.search(r"^\.nf\n(.*?)^\.fi", page, re.M | re.S)[1]
    policy = gh.write("example.policy", example.replace("\\-", "-").replace("\\(ti", "~"))
    gh.cli("rules", "check", policy)


@pytest.mark.parametrize("typed, expected", [
    (["att"], ["attach"]),
    (["comp"], []),
    (["run", "--on-"], ["--on-ask"]),
    (["run", "--on-ask", ""], ["wait", "deny", "allow"]),
    (["run", "--profile", "cla"], ["claude"]),
    (["run", "--workspace", ""], [":files"]),
    (["run", "--name", "x", "--", "gi"], [":command 1"]),
    (["run", "git", "--no", ""], [":command 3"]),
    (["rules", "sug"], ["suggest"]),
    (["--rem"], ["--remote"]),
    (["nonsense", ""], []),
])
def test_completion_follows_the_tables(gh, typed, expected):
    assert candidates(gh, *typed) == expected


def test_completion_knows_runs_and_requests(gh):
    gh.start("cat", gh.write("~/outside/note"), flags=["--name", "web"])
    request = gh.pending()[0]
    assert candidates(gh, "stop", "w") == ["web"]
    assert candidates(gh, "allow", "") == [str(request["id"])]


@pytest.mark.parametrize("shell, set_up", [
    (["bash", "--norc"], f"source {COMPLETIONS}/gatehouse.bash"),
    (["zsh", "-f"], f"mkdir f; cp {COMPLETIONS}/gatehouse.zsh f/_gatehouse; fpath+=($PWD/f);"
                    "autoload compinit; compinit -u -D"),
    (["fish", "--no-config"], f"source {COMPLETIONS}/gatehouse.fish"),
], ids=["bash", "zsh", "fish"])
def test_each_shell_completes(gh, shell, set_up):
    if not shutil.which(shell[0]):
        pytest.skip(f"{shell[0]} is not installed")
    gh.path("folder").mkdir()
    screen = Screen(gh, *shell, size=(200, 24))
    screen.keys(set_up + "; echo lo''aded", "Enter")
    screen.wait("loaded")
    screen.type("gatehouse run --on-\tde\t--workspace fol\t -- sha256s\t")
    screen.wait(re.compile(r"gatehouse run --on-ask deny --workspace folder/? +-- sha256sum"))


def glibc_symbols(gh, file):
    """The name of each glibc symbol that the file uses or defines, and whether 2.34 had it."""
    listing = gh.native("objdump", "-T", file).stdout
    return {(name, int(minor) <= 34)
            for minor, name in re.findall(r"GLIBC_2\.(\d+)\S*\s+(\w+)$", listing, re.M)}


def test_the_binary_needs_no_function_that_glibc_2_34_lacks(gh):
    """A newer glibc links a newer version of some old functions, and its headers rename others,
    as in __isoc23_strtol. Neither happens in a build on 2.34."""
    libraries = re.findall(r"/\S+/lib(?:c|m|resolv)\.so\S*", gh.native("ldd", BINARY).stdout)
    old = {name for library in libraries for name, is_old in glibc_symbols(gh, library) if is_old}
    used = {name for name, _ in glibc_symbols(gh, BINARY) if not name.startswith("__")}
    assert "close_range" in used
    assert used - old == set()
