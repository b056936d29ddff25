"""A credential in the user's files works for its host once they allow that, and is never seen."""

import base64
import json
import shutil
import urllib.parse

import pytest

from harness import ISOLATION, PYTHON, until
from web_server import HOST, OTHER, Handler, WebServer, make_certificates

VALUE = "made-up-4f9c2b7e81d05a36"
ODD = "made up/4f9c:2b7e@81d%05"
LONG_USER = "first.last@example.com"
HOSTS = [f"host {HOST} 127.0.0.1", f"host {OTHER} 127.0.0.1"]
ALLOWED = [*HOSTS, "allow connect *.example.test"]
NETRC = f"machine {HOST}\n  login dev\n  password {VALUE}\n"
READS = ["asked", *(["walled"] if ISOLATION == "namespaces" else [])]


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def basic(user, password):
    return "Basic " + encoded(f"{user}:{password}")


def quoted(text):
    return urllib.parse.quote(text, safe="")


class Registry(Handler):
    """Serves npm one package, and pip an index, if they have the key."""

    def on_npm(self):
        if self.key != self.server.git_key:
            self.reply(b"{}", 401)
        elif self.path.endswith(".tgz"):
            self.reply(self.server.tarball)
        else:
            version = {"name": "inner", "version": "1.0.0",
                       "dist": {"tarball": f"{self.server.url}/npm/inner/-/inner-1.0.0.tgz"}}
            self.reply(json.dumps({"name": "inner", "dist-tags": {"latest": "1.0.0"},
                                   "versions": {"1.0.0": version}}).encode())

    def on_simple(self):
        page = b'<a href="inner-1.0-py3-none-any.whl">inner</a>'
        self.reply(page, 200 if self.key == self.server.git_key else 403,
                   {"Content-Type": "text/html"})


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    make_certificates(folder)
    return folder


@pytest.fixture
def web(gh, certificates):
    trusted = gh.write("ca.crt", (certificates / "ca.pem").read_text())
    gh.env.update(SSL_CERT_FILE=str(trusted), SSL_CERT_DIR="/nonexistent")
    with WebServer(certificates) as server:
        server.RequestHandlerClass = Registry
        server.place = f"{HOST}:{server.port}"
        yield server


def run_with_one_answer(gh, web, script, file):
    run = gh.start(f"{script} && cat {file}", rules=HOSTS)
    question, = gh.pending()
    assert question["target"] == web.place and str(gh.path(file)) in question["warning"]
    gh.cli("allow", question["id"], "--for", "run")
    done = gh.finish(run)
    assert {event["target"] for event in gh.asked()} == {web.place}
    assert "made" not in done.stdout + done.stderr and "masked" in done.stdout.lower()
    assert f"uses your credential in {gh.path(file)} for {web.place}" in done.stderr
    return done


GIT = {
    "store": ("~/.git-credentials", "https://dev:{odd}@{host}%3a{port}\n", basic("dev", ODD)),
    "long user": ("~/.git-credentials", "https://{user}:{odd}@{host}%3a{port}\n",
                  basic(LONG_USER, ODD)),
    "netrc": ("~/.netrc", NETRC, basic("dev", VALUE)),
    "remote": (".git/config", '[remote "origin"]\nurl = https://dev:{odd}@{place}/git/repo\n',
               basic("dev", ODD)),
    "token as user": (".git/config", '[remote "origin"]\nurl = https://{value}@{place}/git/repo\n',
                      basic(VALUE, "")),
    "header": (".git/config", '[http "https://{place}/"]\n\textraheader = AUTHORIZATION: basic '
               + encoded(f"x:{VALUE}") + "\n", "basic " + encoded(f"x:{VALUE}")),
    "include": ("~/private.inc", '[url "https://dev:{value}@{place}/"]\n'
                'insteadOf = https://{place}/\n', basic("dev", VALUE)),
}


@pytest.mark.parametrize("form", GIT)
def test_git_fetches_after_one_answer(gh, web, form):
    file, text, web.git_key = GIT[form]
    web.git_root = str(gh.outside)
    gh.native("sh", "-ec", f"git init -q -b main {gh.outside}/repo; cd {gh.outside}/repo; "
              "git commit -qm hello --allow-empty; git config --global include.path private.inc")
    if "credentials" in file:
        gh.native("git", "config", "--global", "credential.helper", "store")
    if "origin" not in text:
        gh.native("git", "remote", "add", "origin", f"{web.url}/git/repo")
    with gh.path(file).open("a") as stream:
        stream.write(text.format(odd=quoted(ODD), value=VALUE, user=quoted(LONG_USER), host=HOST,
                                 port=web.port, place=web.place))
    before = gh.path(file).read_text()
    script = "git fetch -q origin main && git log --format=%s FETCH_HEAD"
    done = run_with_one_answer(gh, web, script, file)
    assert done.stdout.startswith("hello\n") and gh.path(file).read_text() == before
    assert "fatal" not in done.stderr


NPM = {
    "token": ("~/.npmrc", "{at}:_authToken=" + VALUE + "\r\n", f"Bearer {VALUE}"),
    "project": (".npmrc", '{at}:_authToken="' + VALUE + '"\n', f"Bearer {VALUE}"),
    "auth": ("~/.npmrc", "{at}:_auth=" + encoded(f"dev:{ODD}") + "\n", basic("dev", ODD)),
    "password": ("~/.npmrc", "{at}:username=dev\n{at}:_password=" + encoded(ODD) + "\n",
                 basic("dev", ODD)),
}


@pytest.mark.heavy
@pytest.mark.parametrize("form", NPM)
def test_npm_installs_after_one_answer(gh, web, form):
    file, text, web.git_key = NPM[form]
    gh.write("~/outside/package/package.json", '{"name": "inner", "version": "1.0.0"}')
    gh.native("tar", "czf", "inner.tgz", "package", cwd=gh.outside)
    web.tarball = (gh.outside / "inner.tgz").read_bytes()
    gh.write("package.json", "{}")
    gh.write(file, f"registry={web.url}/npm/\n" + text.format(at=f"//{web.place}/npm/"))
    run_with_one_answer(gh, web, "npm install --no-audit inner", file)
    assert gh.path("node_modules/inner/package.json").exists()


@pytest.mark.heavy
def test_pip_reads_its_index_after_one_answer(gh, web):
    web.git_key = basic("dev", ODD)
    gh.native(PYTHON, "-m", "venv", "venv")
    file = "~/.config/pip/pip.conf"
    gh.write(file, "[global]\ndisable-pip-version-check = true\n"
             f"index-url = https://dev:{quoted(ODD)}@{web.place}/simple\n")
    done = run_with_one_answer(gh, web, "venv/bin/pip index versions inner", file)
    assert "inner (1.0)" in done.stdout


@pytest.mark.heavy
def test_gh_calls_its_api_after_one_answer(gh, web):
    file = "~/.config/gh/hosts.yml"
    token = "gho_" + "made0up1" * 4
    entry = f"    user: dev\n    oauth_token: {token}\n"
    gh.write(file, f"{web.place}:\n{entry}{HOST}:\n{entry}")
    gh.write("~/.config/gh/config.yml", 'version: "1"\n')
    done = run_with_one_answer(gh, web, f"GH_HOST={web.place} gh api user", file)
    assert web.keys() == [f"token {token}"] and '"key": "token g' in done.stdout


@pytest.mark.parametrize("reads", READS)
def test_the_value_goes_only_to_its_host_and_only_as_a_password(gh, web, reads):
    gh.write("~/.netrc", NETRC)
    done = gh.run(f"""
        p=$(sed -n 's/ *password //p' ~/.netrc); echo $p
        curl -sSin {web.url}/echo
        curl -sS -u dev:$p https://{OTHER}:{web.port}/echo
        curl -sS -u $p:x {web.url}/echo
        curl -sS -H "Other: $p" -H "Range: bytes=0-" {web.url}/echo""", rules=ALLOWED,
                  flags=["--reads", "walled"] if reads == "walled" else [])
    placeholder = done.stdout.split()[0]
    assert web.keys() == [basic("dev", VALUE), basic("dev", placeholder), basic(placeholder, "x"),
                          None]
    assert [web.requests[3][2][name] for name in ("Other", "Range")] == [placeholder, "bytes=0-"]
    assert "Echo: Basic" in done.stdout and encoded(f"dev:{VALUE}") not in done.stdout
    for path in gh.state.rglob("*"):
        assert not path.is_file() or VALUE.encode() not in path.read_bytes()


@pytest.mark.once
@pytest.mark.parametrize("rule, flags", [("allow connect *", []), ("default connect allow", []),
                                         ("default http deny", ["--on-ask", "allow"])])
def test_allowing_every_host_gives_no_credential(gh, web, rule, flags):
    gh.write("~/.netrc", NETRC)
    done = gh.finish(gh.start(f"curl -fsSn {web.url}/echo", rules=[*HOSTS, rule], flags=flags))
    assert web.keys() == [None] and f"add `allow connect {web.place}`" in done.stderr


@pytest.mark.once
def test_no_credential_is_used_from_a_denied_file_or_through_the_projects_symlink(gh, web):
    gh.write("~/.npmrc", f"//{web.place}/:_authToken={VALUE}\n")
    placeholder = gh.run("cut -d= -f2 ~/.npmrc").stdout.strip()
    send = f"curl -fsSk -H 'Authorization: Bearer {placeholder}' {web.url}/echo"
    gh.run(send, rules=ALLOWED)
    gh.run(send, rules=[*ALLOWED, "deny read ~/.npmrc"])
    assert web.keys() == [f"Bearer {VALUE}", f"Bearer {placeholder}"]

    other = gh.write("~/outside/.npmrc", f"//{web.place}/:_authToken={VALUE}\n")
    gh.path("~/.npmrc").unlink()
    gh.path(".npmrc").symlink_to(other)
    done = gh.run("echo $NODE_EXTRA_CA_CERTS; cat .npmrc", rules=ALLOWED, status=1)
    assert done.stdout == "\n"


def test_a_run_cannot_give_a_credential_another_host(gh, web):
    path = gh.write("~/.netrc", NETRC)

    def edit(script, status):
        run = gh.start(f"text=$(sed {script} ~/.netrc); echo \"$text\" > ~/.netrc")
        while until(lambda: run.poll() is not None or gh.json("pending")) is not True:
            for question in gh.json("pending"):
                gh.cli("allow", question["id"])
        return gh.finish(run, status)

    assert "a masked value can stay only" in edit(f"s/{HOST}/{OTHER}/", 1).stderr
    assert path.read_text() == NETRC
    edit("s/dev/ops/", 0)
    assert path.read_text() == NETRC.replace("dev", "ops")


@pytest.mark.once
def test_other_programs_and_protocols_are_not_inspected(gh, web):
    gh.write("~/.netrc", NETRC)
    shutil.copy("/usr/bin/curl", gh.path("fetcher"))
    gh.run(f"./fetcher -fsS --cacert ca.crt {web.url}/echo", rules=ALLOWED)
    assert web.seen() == ["GET /echo"] and not gh.log("--kind", "http")
    with WebServer() as plain:
        done = gh.run(PYTHON, "-c", "import socket\n"
                      f"link = socket.create_connection(('{HOST}', {plain.port}))\n"
                      "link.send(b'*1\\r\\n')\nprint(link.recv(99))", rules=ALLOWED)
    assert "DOCTYPE" in done.stdout


@pytest.mark.once
def test_without_such_a_credential_no_helper_starts(gh, web):
    gh.write("~/.npmrc", f"//{web.place}/:_authToken=${{NPM_TOKEN}}\n_authToken={VALUE}\n")
    gh.native("git", "remote", "add", "origin", f"https://dev@{web.place}/a")
    assert gh.run("echo $NODE_EXTRA_CA_CERTS").stdout == "\n"


@pytest.mark.once
def test_a_helper_that_cannot_start_costs_only_the_credentials(gh):
    gh.write("~/.netrc", NETRC)
    done = gh.run("true", env={"SSL_CERT_FILE": "/nonexistent"})
    assert "no credential from your files can be sent: cannot read /nonexistent" in done.stderr


@pytest.mark.once
def test_plain_http_carries_it_to_a_server_on_the_machines_loopback(gh):
    with WebServer() as plain:
        gh.write("~/.netrc", NETRC.replace(HOST, "localhost"))
        gh.run(f"curl -fsSn http://localhost:{plain.port}/echo",
               rules=[f"allow connect localhost:{plain.port}"])
    assert plain.keys() == [basic("dev", VALUE)]
