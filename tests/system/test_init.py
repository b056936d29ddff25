"""`gatehouse init` proposes a policy from the home and the project, and saves it on a yes."""

import json
import os

import pytest

from harness import BINARY
from screen import Screen
from web_server import WebServer

pytestmark = pytest.mark.once

VALUE = "made-up-4f9c2b7e81d05a36"
GOOD = "https://good.example.com"
PROSE = "https://prose.example.com"  # no package comes from there
CLAUDE = ".claude/settings.json"
CONTAINER = ".devcontainer/devcontainer.json"


def offers(gh, **options):
    """Each proposed line but the `setup` lines, with the file that it comes from."""
    return {item["line"]: item["file"] for item in gh.json("init", **options)
            if item["proposed"] and not item["line"].startswith("setup ")}


def left_out(gh, **options):
    return {item["line"]: item["reason"] for item in gh.json("init", **options)
            if not item["proposed"]}


def saved(gh):
    return [rule["line"] for rule in gh.json("rules", "list") if rule["id"]]


def add_remote(gh, url, name="origin"):
    gh.native("git", "remote", "add", name, url)


def lock_file(gh, *urls):
    gh.write("package.json", "{}")
    gh.write("package-lock.json", json.dumps({"packages": {
        f"node_modules/p{number}": {"funding": {"url": PROSE}, "resolved": url}
        for number, url in enumerate(urls)}}))


def test_its_lines_spare_a_run_the_questions(gh):
    with WebServer() as server:
        url = f"http://localhost:{server.port}/"
        gh.write("~/.config/pip/pip.conf", f"[global]\nindex-url = {url}\n")
        gh.write("requirements.txt", "money\n")
        gh.write(".env", f"MODE=dev\nAPI_KEY={VALUE}\n")
        env = {"NODE_ENV": "staging"}
        script = f"cat .env; echo $NODE_ENV; curl -so /dev/null {url}"
        gh.run(script, env=env, status=7)
        assert len(gh.asked()) == 2

        shown = gh.cli("init", "--yes", env=env).stdout
        assert "~/.config/pip/pip.conf: Python packages" in shown
        assert "stay visible include those of MODE" in shown
        output = gh.run(script, env=env).stdout
    assert "MODE=dev\nAPI_KEY=MASKED" in output and output.endswith("staging\n")
    assert len(gh.asked()) == 2


def test_without_a_terminal_it_prints_a_policy_and_saves_nothing(gh):
    add_remote(gh, "https://git.example.com/a.git")
    done = gh.cli("init", input="y\n")
    assert "--yes" in done.stderr and saved(gh) == []
    gh.write("~/.config/gatehouse/mine.policy", done.stdout)
    assert gh.json("rules", "explain", "connect", "git.example.com")[0]["verdict"] == "allow"


@pytest.mark.parametrize("replies, kept", [(["y"], "ab"), ([""], ""), (["yikes"], ""),
                                           (["p", "n", "y"], "b")])
def test_on_a_terminal_it_saves_what_gets_a_yes(gh, replies, kept):
    for name in "ab":
        add_remote(gh, f"https://{name}.example.com/a.git", name)
    screen = Screen(gh, BINARY, "init")
    prompts = ["Save 2 lines for ~/project?", "a.example.com:443 [y/N]", "b.example.com:443 [y/N]"]
    for prompt, reply in zip(prompts, replies):
        screen.wait(prompt)
        screen.keys(*reply, "Enter")
    assert screen.wait_exit() == 0
    assert saved(gh) == [f"allow connect {name}.example.com:443" for name in kept]


def test_a_second_time_it_proposes_only_what_is_new(gh):
    gh.cli("rules", "add", "allow connect *.covered.example.com")
    policy = "deny connect refused.example.com\nallow read ~/outside\n"
    gh.write(".gatehouse.policy", policy)
    lock_file(gh, "https://a.covered.example.com/p.tgz", "https://refused.example.com/p.tgz")
    add_remote(gh, "git@git.example.com:a.git")
    gh.write(".env", f"API_KEY={VALUE}\n")
    gh.write(CONTAINER, '{"forwardPorts": [3000], "containerEnv": {"TZ": "UTC"}}')
    gh.write("~/" + CLAUDE, '{"permissions": {"deny": ["Bash(curl:*)"]}}')
    env = {"SSH_AUTH_SOCK": str(gh.root / "agent"), "DATABASE_URL": "postgres://localhost/dev"}
    first = gh.json("init", "--yes", env=env)
    assert len(first) == 8 and all(item["id"] for item in first)
    assert saved(gh) == ["allow connect *.covered.example.com", *(item["line"] for item in first)]
    assert "nothing new" in gh.cli("init", env=env).stderr
    assert gh.run("echo $GIT_SSH_VARIANT $TZ", env=env).stdout == "ssh UTC\n"

    add_remote(gh, "https://new.example.com/a.git", "new")
    assert offers(gh, env=env) == {"allow connect new.example.com:443": "./.git/config"}
    assert gh.path(".gatehouse.policy").read_text() == policy
    assert "need trust" in gh.cli("trust", "--show").stdout


def test_remotes_are_read_as_git_and_ssh_read_them(gh):
    gh.native("git", "config", "--global", "include.path", "~/more")
    gh.write("~/more", '[url "https://forge.example.com/"]\ninsteadOf = forge:\n')
    gh.write("~/.ssh/config", "Host other\n Port 1\nHost work\r\n\tHostName=SSH.example.com\r\n"
                              "Host * !other\n port 2222\n")
    for number, url in enumerate(["forge:a.git", "git@work:a.git", "ssh://me@[::1]:22/a",
                                  f"https://me:{VALUE}@Login.Example.com:8443/a", "../local",
                                  "ext::sh -c x", "http://192.168.0.1/a"]):
        add_remote(gh, url, f"r{number}")
    gh.write(".gitmodules", '[submodule "a"]\nurl = git://sub.example.com/a\n'
                            '[submodule "b"]\nurl = ../b\n')
    assert offers(gh) == {
        **{f"allow connect {host}": "./.git/config" for host in [
            "forge.example.com:443", "ssh.example.com:2222", "[::1]:22", "login.example.com:8443"]},
        "allow connect sub.example.com:9418": "./.gitmodules"}
    assert VALUE not in gh.cli("init").stdout


def test_signing_with_ssh_proposes_the_agent(gh):
    gh.write("~/.gitconfig", "[gpg]\nformat = ssh\n[commit]\ngpgsign = true\n")
    item, = gh.json("init", "--yes", env={"SSH_AUTH_SOCK": str(gh.root / "ssh-agent")})
    assert item["line"] == "optional allow connect $SSH_AUTH_SOCK" and "keys" in item["warning"]
    gh.run("true")


@pytest.mark.parametrize("manifest, name, text", [
    ("package.json", "~/.npmrc", f"\ufeffregistry = {GOOD}/\r\n; registry={PROSE}\r\n"
                                 f"@unused:registry={PROSE}\r\n"),
    ("package.json", "~/.yarnrc.yml", f'npmRegistryServer: "{GOOD}"\nhttpProxy: {PROSE}\n'),
    ("package.json", "yarn.lock", f'# {PROSE}\np@1:\n  resolved "{GOOD}/@s/p.tgz#1f"\n'),
    ("web/package.json", "web/pnpm-lock.yaml",
     f"  resolution: {{tarball: {GOOD}/p.tgz}}\n  deprecated: see {PROSE}\n"),
    ("setup.py", "~/.pip/pip.conf", f"[global]\nextra-index-url =\n\t{GOOD}/a\n\t{GOOD}/b\n"),
    ("setup.py", "requirements.txt", f"p @ git+{GOOD}/p.git@v1  # from {PROSE}\n"),
    ("setup.py", "pyproject.toml",
     f'[project.urls]\nGit = "{PROSE}"\n[[tool.uv.index]]\nurl = "{GOOD}/simple"\n'),
    ("package.json", ".npmrc", f"registry={GOOD}/ ; registry={PROSE}\n"),
    ("setup.py", "requirements.txt", f"-i {GOOD}\np\t# see {PROSE}\n"),
    ("setup.py", "uv.toml", f'url = "{GOOD}"#url = "{PROSE}"\n'),
    ("pom.xml", "pom.xml", f"<!-- <repositories>\n<url>{PROSE}</url></repositories> -->\n"
                           f"<repositories><url>{GOOD}</url></repositories>"),
    ("setup.py", "uv.lock", f'source = {{ registry = "{GOOD}/simple" }}\n'),
    ("Cargo.toml", "Cargo.lock", f'source = "registry+{PROSE}/i"\nsource = "sparse+{GOOD}/"\n'),
    ("go.mod", "~/.config/go/env", f"GOPROXY={GOOD},direct\n"),
    ("Gemfile", "Gemfile.lock", f"GEM\n  remote: {GOOD}/\n"),
    ("pom.xml", "pom.xml", f"<url>{PROSE}</url><repositories><url>{GOOD}</url></repositories>"),
    ("build.gradle", "gradle/wrapper/gradle-wrapper.properties",
     "distributionUrl=https\\://good.example.com/g.zip\n"),
])
def test_package_hosts_come_from_settings_and_lock_files(gh, manifest, name, text):
    if name.startswith("~"):
        gh.write(name, text)
        assert offers(gh) == {}
    gh.write(manifest)
    gh.write(name, text)
    shown = name if name.startswith("~") else f"./{name}"
    assert offers(gh) == {"allow connect good.example.com:443": shown}


def test_it_proposes_what_a_new_worktree_needs_and_the_projects_servers(gh):
    def startup_lines():
        return [item["line"] for item in gh.json("init", "--yes", env=env) if item["proposed"] and
                item["line"].split()[0] in ("copy", "setup", "service", "include")]

    env = {"PATH": f"{gh.outside}:{gh.env['PATH']}"}
    for name in """~/outside/initdb ~/outside/redis-server .env.local .env.test web/.env
            package.json package-lock.json web/package.json web/pnpm-lock.yaml web/yarn.lock
            pyproject.toml uv.lock a;b/package.json a;b/yarn.lock""".split():
        gh.write(name)
    gh.write(".gitignore", ".env\n*.local\n")
    gh.write("compose.yml", "services:\r\n  db:\r\n    # image: redis\r\n    image: postgrest\r\n")
    gh.cli("rules", "add", "setup uv sync --all-extras")
    assert startup_lines() == ["copy .env.local", "setup npm ci", "copy web/.env",
                               "setup cd ./web && pnpm install --frozen-lockfile"]
    gh.write("compose.yml", 'services:\r\n  db:\r\n    image: "postgres:16"\r\n')
    gh.write(".env.example", "REDIS_URL=redis://localhost:6379\n")
    assert startup_lines() == ["include postgres", "service redis-server --save ''"]
    assert startup_lines() == [] and len(saved(gh)) == 7


def test_no_registry_is_built_in(gh):
    gh.write("go.mod")
    note, = gh.json("init")
    assert (note["line"], note["file"]) == (None, "./go.mod") and "no file names" in note["reason"]


def test_the_shell_s_variables_are_traced_to_their_file(gh):
    gh.write("~/.bashrc", ". ~/.work.sh\n")
    gh.write("~/.work.sh", f"export GOPROXY={GOOD}\n")
    gh.write("go.mod")
    gh.write(".env.example", "CURRENCY=\nUNSET=\n")
    assert offers(gh, env={"GOPROXY": GOOD, "CURRENCY": "EUR", "NODE_ENV": "x", "OTHER": "x"}) == {
        "allow connect good.example.com:443": "~/.work.sh", "env GOPROXY": "~/.work.sh",
        "env NODE_ENV": None, "env CURRENCY": "./.env.example"}


def test_a_token_in_a_variable_becomes_a_secret_only_for_the_user_s_own_file(gh):
    settings = f"@shop:registry={GOOD}/\n//good.example.com/:_authToken=${{NPM_TOKEN}}\n"
    env = {"NPM_TOKEN": VALUE}
    gh.write("package.json", '{"dependencies": {"@shop/cart": "1"}}')
    gh.write(".npmrc", settings)
    assert list(offers(gh, env=env)) == ["allow connect good.example.com:443"]
    gh.write("~/.npmrc", settings)
    assert VALUE not in gh.cli("init", "--yes", env=env).stdout
    assert saved(gh) == ["allow connect good.example.com:443", "secret NPM_TOKEN good.example.com"]
    assert gh.run("printenv", "NPM_TOKEN", env=env).stdout.strip() not in ("", VALUE)


def test_claude_s_settings_and_a_dev_container_are_carried_over(gh):
    gh.write("~/" + CLAUDE, json.dumps({
        "env": {"ANTHROPIC_BASE_URL": f"https://me:{VALUE}@model.example.com/v1", "X": VALUE},
        "permissions": {
            "allow": ["Bash(npm test:*)", "Bash(git push:*)", "WebFetch(domain:docs.example.com)",
                      "Read(~/**)", "Read(~/.ssh/id_rsa)", "WebFetch(domain:*.com)"],
            "deny": ["Bash(curl:*)", f"Bash(login --token {VALUE})"],
            "additionalDirectories": ["~/outside"]}}))
    gh.write(CONTAINER, '// The app.\n{"forwardPorts": [3000,], /* and */ "image": "x",\n'
                        '"containerEnv": {"NODE_ENV": "development"},'
                        '"hostRequirements": {"cpus": 2}}')
    assert offers(gh) == {
        **dict.fromkeys(["model model.example.com:443", "deny exec curl", "allow write ~/outside",
                         "allow connect docs.example.com:443"], "~/" + CLAUDE),
        **dict.fromkeys(["env NODE_ENV=development", "publish auto:3000"], "./" + CONTAINER)}
    done = gh.cli("init", "--yes")
    assert VALUE not in done.stdout + done.stderr
    assert "`allow exec git push ...`: it would lift a guard" in done.stdout
    gh.run("true")


def test_a_project_s_files_get_no_broad_permission(gh):
    gh.write("~/.netrc", f"machine mine.example.com login me password {VALUE}\n")
    lock_file(gh, "https://mine.example.com/p", "http://localhost/p", "http://127.0.0.1/p",
              "http://0x7f.1/p", "http://intranet/p", "https://db.example.com:5432/p",
              "git+ssh://git@server.example.com/p", "https://{a,b}.example.com/p", "https://*/p")
    gh.write(".gitmodules", '[submodule "a"]\nurl = git@server.example.com:a\n')
    gh.native("git", "config", "include.path", "../shared")
    gh.write("shared", '[remote "a"]\nurl = http://localhost:81/a\n')
    gh.write(".env.example", "GITHUB_TOKEN=\nDATABASE_URL=\nSSH_AUTH_SOCK=\n")
    gh.write(CLAUDE, json.dumps({
        "env": {"ANTHROPIC_BASE_URL": "https://model.example.com"},
        "sandbox": {"network": {"allowedDomains": ["*", "*.example.com", "10.0.0.1"]}},
        "permissions": {"allow": ["Bash(git push:*)", "Read(~/outside)", "Edit(//**)",
                                  "Read(.env)"],
                        "additionalDirectories": ["../outside"]}}))
    gh.write(CONTAINER, json.dumps({
        "containerEnv": {"NODE_OPTIONS": "--require=x.js", "DEBUG": "${localEnv:GITHUB_TOKEN}",
                         "GITHUB_TOKEN": "${localEnv:GITHUB_TOKEN}", "DB": VALUE},
        "mounts": ["source=${localEnv:HOME}/outside,target=/x,type=bind"]}))
    env = {"GITHUB_TOKEN": VALUE, "DATABASE_URL": f"postgres://me:{VALUE}@localhost/db",
           "SSH_AUTH_SOCK": str(gh.root / "agent")}
    assert offers(gh, env=env) == {}
    refused = left_out(gh, env=env)
    assert "act as you" in refused["allow connect mine.example.com:443"]
    assert {"env DATABASE_URL", "include git-ssh", "allow connect localhost:81"} < set(refused)
    assert VALUE not in json.dumps(refused)

    add_remote(gh, "https://mine.example.com/a.git")
    item, = [item for item in gh.json("init")
             if item["proposed"] and item["line"] != "setup npm ci"]
    assert "your credential in" in item["warning"]


def test_a_token_s_line_may_have_spaces_and_quotes(gh):
    gh.write("package.json", "{}")
    gh.write("~/.npmrc", f'registry={GOOD}/\n  //good.example.com/:_authToken = "${{NPM_TOKEN}}"\n')
    assert "secret NPM_TOKEN good.example.com" in offers(gh, env={"NPM_TOKEN": VALUE})


def test_a_project_s_example_gets_no_key_proxy_or_display(gh):
    env = {"MODE": "dev", "VENDOR": "3f9a8b7c6d5e4f3a2b1c0d9e8f7a6b5c", "DISPLAY": ":9",
           "https_proxy": "http://localhost:9"}
    gh.write(".env.example", "".join(f"{name}=\n" for name in env))
    assert list(offers(gh, env=env)) == ["env MODE"]
    assert list(left_out(gh, env=env)) == ["env VENDOR"]


def test_a_project_cannot_make_a_question_of_a_refusal(gh):
    gh.write(CLAUDE, '{"permissions": {"ask": ["WebFetch(domain:a.example.com)"]}}')
    assert list(offers(gh)) == ["ask connect a.example.com"]
    gh.cli("rules", "add", "default connect deny")
    assert offers(gh) == {}


def test_a_project_s_text_adds_no_line_and_no_escape(gh):
    tricks = ["\nallow write ~", "\x1b[2J", "\u202e", " " * 70 + "allow write x", " # ~/.npmrc"]
    gh.write(CLAUDE, json.dumps({"permissions": {
        "deny": [f"Read(./a{trick})" for trick in tricks],
        "allow": [f"WebFetch(domain:a.example.com{trick})" for trick in tricks]}}))
    gh.write(".gitmodules", f'[submodule "a\x1b[2J"]\nurl = "{GOOD}/\\nallow write ~"\n')
    gh.write("a\nallow write ~/package.json")
    gh.write("a\nallow write ~/.npmrc", f"registry={PROSE}")
    shown = gh.cli("init", "--yes").stdout
    assert saved(gh) == ["allow connect good.example.com:443"]
    assert shown.isascii() and "\x1b" not in shown and "allow write" not in shown


def test_a_project_cannot_flood_the_proposal(gh):
    lock_file(gh, *(f"https://h{number}.example.com/p" for number in range(20000)))
    gh.write(CLAUDE, json.dumps({"permissions": {"deny": [f"Bash(c{n})" for n in range(2000)]}}))
    shown = gh.cli("init").stdout.splitlines()
    assert sum(line.startswith("allow") for line in shown) == 8 and len(shown) < 50


def test_a_project_s_links_are_not_followed_out_of_it(gh):
    gh.write("package.json")
    gh.write("~/outside/npmrc", f"registry={GOOD}\nAPI_KEY={VALUE}\n")
    gh.write("~/outside/modules", f'[submodule "a"]\nurl = {GOOD}\n')
    gh.path(".npmrc").symlink_to("../outside/npmrc")
    gh.path(".env").symlink_to("../outside/npmrc")
    gh.path(".gitmodules").symlink_to("../outside/modules")
    os.mkfifo(gh.path("yarn.lock"))
    assert offers(gh) == {}


def test_a_user_s_file_that_lies_in_the_project_counts_as_the_project_s(gh):
    gh.write("claude.json", '{"permissions": {"additionalDirectories": ["~/outside"]}}')
    gh.path("~/.claude").mkdir()
    gh.path("~/" + CLAUDE).symlink_to(gh.path("claude.json"))
    assert offers(gh) == {} and "allow write ~/outside" in left_out(gh)


def test_a_broken_file_is_named_and_the_rest_is_read(gh):
    add_remote(gh, GOOD)
    gh.write(CONTAINER, '{\n"image": x}')
    gh.write(CLAUDE).write_text("{}", encoding="utf-16")
    shown = gh.cli("init").stdout
    assert "allow connect good.example.com:443" in shown
    assert f"{CONTAINER}: line 2: bad JSON" in shown and "save it as UTF-8" in shown
    assert "not in a project" in gh.cli("init", cwd=gh.home, status=1).stderr


def test_a_host_s_credential_is_pointed_out_after_the_run_too(gh):
    gh.write("~/.netrc", f"machine mine.example.test login me password {VALUE}\n")
    gh.run("curl", "-s", "https://mine.example.test/", status=7)
    for listing in (["pending", "--missed"], ["rules", "suggest"],
                    ["rules", "explain", "connect", "mine.example.test"]):
        item, = gh.json(*listing)
        assert "act as you" in item["warning"] and ".netrc" in item["warning"]
