"""Credentials are found by content, read masked, and put back when the file is rewritten."""

import re
import shutil

import pytest

from harness import ISOLATION, PYTHON, denials, until

VALUE = "made-up-0123456789"
KEY = f"-----BEGIN PRIVATE KEY-----\n{VALUE}\n-----END PRIVATE KEY-----\n"
DOTENV = f"APP=shop\nPAY_API_KEY={VALUE}\n"
PLACEHOLDER = "(?:gatehouse-masked-[0-9a-f]{12,}|MASKED[a-z]{2,})"
READS = ["asked", *(["walled"] if ISOLATION == "namespaces" else [])]

SETTINGS = {
    "~/.bashrc": f"export GITHUB_TOKEN={VALUE}\n",
    "~/.zshenv": f"export A_SECRET='{VALUE}'\n",
    "~/.gitconfig": f'[url "https://dev:{VALUE}@example.com/"]\n\tinsteadOf = a:\n',
    "~/.npmrc": f"//example.com/:_authToken={VALUE}\n",
    "~/.config/pip/pip.conf": f"[global]\nindex-url = https://dev:{VALUE}@example.com/\n",
    "~/.m2/settings.xml": f"<server><password>{VALUE}</password></server>\n",
    ".mcp.json": f'{{"env": {{"API_TOKEN": "{VALUE}"}}}}',
    ".git/config": f"[http]\n\textraheader = AUTHORIZATION: basic {VALUE}\n",
}
PROJECT_FILES = {
    "deploy/id_ed25519": KEY,
    "tls.pem": KEY,
    "config/master.key": "0123456789abcdef0123456789abcdef\n",
    "store.p12": "0\0" + VALUE,
    "web/.npmrc": f"//example.com/:_authToken={VALUE}\n",
    "prod.tfvars": f'db_password = "{VALUE}"\n',
    "terraform.tfstate": f'{{"attributes": {{"password": "{VALUE}"}}}}',
    "config/secrets.yml": f"production:\n  secret_key_base: {VALUE}\n",
    "shop-3f2a1b4c5d6e.json": f'{{"type": "service_account", "private_key": "{VALUE}"}}',
    "prod.env": DOTENV,
    "prod.env.local": DOTENV,
    ".dev.vars": DOTENV,
    "prod.env.bak": DOTENV,
    "tls.key~": KEY,
    "config/secrets.yml.orig": f"secret_key_base: {VALUE}\n",
    "terraform.tfstate.1700000000.backup": f'{{"password": "{VALUE}"}}',
}


def flags(reads):
    return ["--reads", "walled"] if reads == "walled" else []


def commit(gh):
    gh.native("sh", "-c", "git add -A && git commit -qm change")


def answer(gh, *words):
    request, = gh.pending()
    return request, gh.cli(words[0], request["id"], *words[1:]).stdout


@pytest.mark.parametrize("reads", READS)
def test_settings_are_read_masked_with_no_question_and_one_line(gh, reads):
    paths = [gh.write(name, text) for name, text in SETTINGS.items()]
    done = gh.run("cat", *paths, *paths, flags=flags(reads))
    assert re.sub(PLACEHOLDER, VALUE, done.stdout) == "".join(SETTINGS.values()) * 2
    assert VALUE not in done.stdout and not gh.asked() and not gh.log("--secrets")
    assert sorted(re.findall(".* masked", done.stderr)) == \
        sorted(f"gatehouse: {path} is read with 1 credential masked" for path in paths)


def test_a_token_that_is_added_during_a_run_is_masked(gh):
    gh.write("~/.npmrc", "fund=false\n")
    run = gh.start("cat ~/.npmrc; read line; cat ~/.npmrc", stdin=-1)
    assert run.stdout.readline() == "fund=false\n"
    gh.write("~/.npmrc", SETTINGS["~/.npmrc"])
    run.stdin.write("\n")
    run.stdin.flush()
    assert "_authToken=MASKED" in gh.finish(run).stdout


def test_a_persons_allow_gives_the_real_file_and_counts_as_a_secret(gh):
    path = gh.write("~/.bashrc", SETTINGS["~/.bashrc"])
    assert VALUE not in gh.run("cat", path, rules=["allow read ~"]).stdout
    assert VALUE in gh.run("cat", path, rules=["allow read ~/.bashrc"]).stdout
    assert [event["target"] for event in gh.log("--secrets")] == [str(path)]


@pytest.mark.parametrize("reads", READS)
def test_project_files_are_asked_about_if_they_hold_a_credential(gh, reads):
    for name in PROJECT_FILES:
        gh.write("plain/" + name, "port = 80\n")
        gh.write("node_modules/a/" + name, PROJECT_FILES[name])
        gh.write("fixtures/" + name, PROJECT_FILES[name] + "\n")
    commit(gh)
    for name, text in PROJECT_FILES.items():
        gh.write(name, text.replace("0123", "3210"))
    done = gh.run("for top in plain node_modules/a fixtures .; do cd $top; "
                  f"cat {' '.join(PROJECT_FILES)} 2>&1 | grep -ac denied; cd $OLDPWD; done",
                  flags=flags(reads))
    assert done.stdout.split() == ["0", "0", "0", str(len(PROJECT_FILES))]


def test_a_committed_credential_is_pointed_out_once(gh):
    gh.write("tls.pem", KEY)
    commit(gh)
    done = [gh.run("cat tls.pem tls.pem") for _ in range(2)]
    assert [run.stdout for run in done] == [KEY * 2] * 2
    assert [run.stderr.count("is committed and holds a credential") for run in done] == [1, 0]


WAYS_ROUND = {
    "rename": "mv certs/tls.pem plain; cat plain",
    "link": "ln certs/tls.pem plain; cat plain",
    "open to write": "cat <>certs/tls.pem",
    "spoil the marker": "printf x | dd of=certs/tls.pem conv=notrunc; cat certs/tls.pem",
    "among packages": "mv certs node_modules; cat node_modules/tls.pem",
    "run it": "sh -v certs/tls.pem 2>&1",
}


@pytest.mark.parametrize("way", WAYS_ROUND)
@pytest.mark.parametrize("rules", [[], ["mask read ./certs/tls.pem"]], ids=["asked", "masked"])
def test_no_other_way_shows_a_credential(gh, way, rules):
    gh.write("certs/tls.pem", KEY)
    assert VALUE not in gh.run(WAYS_ROUND[way], rules=rules, status=None).stdout
    gh.write("certs/tls.pem", KEY)
    assert VALUE in gh.native("sh", "-c", WAYS_ROUND[way], status=None).stdout


def test_a_key_that_the_run_made_is_its_own_until_a_person_writes_to_it(gh):
    run = gh.start(f"printf -- '{KEY}' >a.pem; cp a.pem new; mv new b.pem; cat a.pem b.pem; "
                   "rm b.pem; echo made; read line; cat a.pem", stdin=-1)
    assert "".join(iter(run.stdout.readline, "made\n")) == KEY * 2
    gh.write("a.pem", KEY)
    run.stdin.write("\n")
    run.stdin.flush()
    assert answer(gh, "deny")[0]["target"] == str(gh.path("a.pem"))


@pytest.mark.parametrize("reads", READS)
def test_it_is_the_next_runs_too_while_its_content_stays(gh, reads):
    gh.run(f"printf -- '{KEY}' >a.pem; cp a.pem new; mv new b.pem", flags=flags(reads))
    assert gh.run("cat a.pem b.pem", flags=flags(reads)).stdout == KEY * 2
    gh.write("a.pem", KEY.replace("0123", "3210"))
    gh.write("c.pem", KEY)
    assert denials(gh.run("cat a.pem b.pem c.pem", flags=flags(reads), status=1)) == 2


@pytest.mark.parametrize("words", [("allow", "--masked"), ("allow",), ("deny",)])
def test_three_answers(gh, words):
    gh.write(".env", DOTENV)
    run = gh.start("cat .env .env")
    request, _ = answer(gh, *words)
    assert request["maskable"] and request["preview"] == \
        "! credentials: PAY_API_KEY\n! left as they are when masked: APP\n"
    output = gh.finish(run, status=None).stdout
    assert re.sub(PLACEHOLDER, VALUE, output) == ("" if words[0] == "deny" else DOTENV * 2)
    assert (VALUE in output) == (words == ("allow",))
    assert ("read secret" in gh.cli("report", "last").stdout) == (words == ("allow",))


@pytest.mark.parametrize("missed", [False, True])
def test_a_masked_answer_for_the_project_saves_a_mask_rule(gh, missed):
    gh.write(".env", DOTENV)
    if missed:
        gh.run("cat .env", status=1)
    else:
        run = gh.start("cat .env")
    request, = gh.json("pending", "--missed" if missed else "--wait")
    assert gh.cli("allow", request["id"], "--masked", "--for", "project").stdout.endswith(
        ": mask read ~/project/.env\n")
    assert missed or VALUE not in gh.finish(run).stdout
    assert re.fullmatch(DOTENV.replace(VALUE, PLACEHOLDER), gh.run("head .env").stdout)


@pytest.mark.parametrize("command", ["cat .env.plain", "mv .env x", "cat <>.env"])
def test_what_cannot_be_masked_is_not_allowed_by_a_masked_answer(gh, command):
    gh.write(".env", DOTENV)
    gh.write(".env.plain", "A=b\n")
    gh.start(command)
    request, = gh.pending()
    assert "cannot be allowed masked" in gh.cli("allow", request["id"], "--masked", status=1).stderr
    assert gh.pending()[0]["id"] == request["id"]


def test_an_answer_opens_a_secret_for_the_program_that_asked(gh):
    gh.write(".env", DOTENV)
    gh.write("server.py", "print(open('.env').read())")
    run = gh.start(f"{PYTHON} server.py --port 1; cat .env")
    assert answer(gh, "allow", "--for", "project")[1].endswith(
        ": allow read ~/project/.env --by python3 server.py\n")
    assert answer(gh, "deny", "--for", "run")[1].endswith(": deny read ~/project/.env\n")
    gh.finish(run, status=1)
    assert VALUE in gh.run(PYTHON, "server.py").stdout
    assert "gatehouse: refused read" in gh.run("curl -d @.env file:///dev/null", status=None).stderr


REWRITES = {
    "sed": "sed -i s/=shop/=cart/ {0}",
    "truncate": "text=$(sed s/=shop/=cart/ {0}); echo \"$text\" >{0}",
    "in place": f"""{PYTHON} -c 'with open("{{0}}", "r+") as f: f.write(f.read(0) + "APP=cart")'""",
}


@pytest.mark.parametrize("rewrite", REWRITES)
@pytest.mark.parametrize("name", ["settings", ".env"])
def test_a_rewrite_gets_the_values_back(gh, rewrite, name):
    path = gh.write(name, DOTENV, 0o600)
    run = gh.start(REWRITES[rewrite].format(name) + f"; cat {name}", rules=[f"mask read ./{name}"])
    if name == ".env":
        assert answer(gh, "allow")[0]["preview"].startswith("-APP=shop\n+APP=cart\n PAY")
    assert VALUE not in gh.finish(run).stdout
    assert path.read_text() == DOTENV.replace("shop", "cart")
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("edit", ["s/PAY_API_KEY/NOTE/", "s/KEY=.*/&.example.com/", "2p",
                                  "s/MASKED./MASKED/"])
def test_a_value_is_never_moved_or_lost(gh, edit):
    path = gh.write("settings", DOTENV)
    done = gh.run("sed", "-i", edit, "settings", rules=["mask read ./settings"], status=4)
    assert "a masked value can stay only on its own line" in done.stderr
    assert path.read_text() == DOTENV


COPIES = {
    "cp": "cp settings copy",
    "cp -a": "cp -a settings copy",
    "install": "install -m 600 settings copy",
    "tar": "tar cf a.tar settings; tar xOf a.tar >copy",
    "Python": f"""{PYTHON} -c 'import shutil; shutil.copy2("settings", "copy")'""",
    "tarfile": f"{PYTHON} -m tarfile -c a.tar settings; tar xOf a.tar >copy",
    "Node": """node -e 'fs.copyFileSync("settings", "copy")'""",
    "rsync": "rsync -a settings copy",
}


@pytest.mark.parametrize("tool", COPIES)
@pytest.mark.parametrize("value", [VALUE, VALUE * 50], ids=["shorter", "longer"])
def test_ordinary_tools_copy_a_masked_file_whole(gh, tool, value):
    if tool in ("Node", "rsync") and not shutil.which(tool.lower()):
        pytest.skip(f"{tool} is not installed")
    gh.write("settings", DOTENV.replace(VALUE, value) + "LAST=1\n")
    gh.run("set -e; " + COPIES[tool], rules=["mask read ./settings"])
    copy = gh.path("copy").read_text()
    assert re.fullmatch(DOTENV.replace(VALUE, PLACEHOLDER) + "LAST=1\n", copy)


def test_a_masked_file_has_the_identity_of_its_name_and_its_own_size(gh):
    gh.write("settings", "PASSWORD=short\n")
    gh.run(PYTHON, "-c", """if True:
        import os
        with open("settings") as file:
            opened = os.fstat(file.fileno())
            assert os.path.samestat(opened, os.stat("settings")) and opened.st_nlink == 1
            assert opened.st_size == len(file.read())
            os.dup2(os.open(".", os.O_RDONLY), file.fileno())
            assert os.path.samestat(os.fstat(file.fileno()), os.stat("."))
            assert os.stat("settings", dir_fd=file.fileno()) == os.stat("settings")""",
           rules=["mask read ./settings"])


MEANWHILE = {
    "nothing": "true",
    "an edit": "sed -i s/=shop/=cart/ {0}",
    "the line is removed": "sed -i /KEY/d {0}",
    "another value": "sed -i s/KEY=.*/KEY=test-9876543210/ {0}; cat {0}",
    "the file is removed": "echo >{0}; rm {0}",
}


@pytest.mark.parametrize("meanwhile", MEANWHILE)
@pytest.mark.parametrize("back", ["mv", "cp"])
def test_a_backup_that_is_put_back_brings_the_values_back(gh, meanwhile, back):
    path = gh.write("settings", DOTENV)
    done = gh.run(f"set -e; cp settings saved; {MEANWHILE[meanwhile].format('settings')}; "
                  f"cat saved; {back} saved settings; cat settings", rules=["mask read ./settings"])
    assert path.read_text() == DOTENV and VALUE not in done.stdout


def test_a_new_value_outlasts_a_later_rewrite(gh):
    path = gh.write("settings", DOTENV)
    gh.run("sed -i s/KEY=.*/KEY=new-9876543210/ settings; sed -i s/none/other/ settings",
           rules=["mask read ./settings"])
    assert path.read_text() == DOTENV.replace(VALUE, "new-9876543210")


def test_a_dotenv_survives_its_backup(gh):
    path = gh.write(".env", DOTENV)
    run = gh.start("cp .env .env.bak && echo APP=test >.env && mv .env.bak .env",
                   rules=["mask read ./.env"])
    assert "it is no backup of the values" in answer(gh, "allow")[0]["preview"]
    until(lambda: [gh.cli("allow", r["id"]) for r in gh.json("pending")] == []
          and run.poll() is not None)
    gh.finish(run)
    assert path.read_text() == DOTENV


def test_a_placeholder_gets_its_value_in_no_other_file(gh):
    other = gh.write("other", "PAY_API_KEY=other-9876543210\n")
    gh.write("settings", DOTENV)
    done = gh.run("cat other; cp settings plain; cp settings new; cp settings other",
                  rules=["mask read ./{settings,other,new}"], status=1)
    assert "a masked value can stay only on its own line" in done.stderr
    assert other.read_text() == "PAY_API_KEY=other-9876543210\n"
    assert all("MASKED" in gh.path(name).read_text() for name in ["plain", "new"])


@pytest.mark.parametrize("rules", [[], ["mask read ./web/.npmrc"]], ids=["asked", "masked"])
def test_a_tracked_file_is_not_removed_with_a_credential_that_git_lacks(gh, rules):
    path = gh.write("web/.npmrc", "fund=false\n")
    commit(gh)
    gh.write("web/.npmrc", PROJECT_FILES["web/.npmrc"])
    gh.run("rm web/.npmrc", rules=rules, status=1)
    assert path.read_text() == PROJECT_FILES["web/.npmrc"]
    commit(gh)
    gh.run("rm web/.npmrc", rules=rules)


def test_git_edits_a_config_that_holds_a_token(gh):
    gh.native("git", "remote", "add", "origin", f"https://dev:{VALUE}@example.com/a.git")
    done = gh.run("git config user.name Dev && git remote -v")
    assert VALUE not in done.stdout and not gh.asked()
    assert VALUE in gh.native("git", "remote", "-v").stdout
    assert gh.native("git", "config", "user.name").stdout == "Dev\n"


@pytest.mark.parametrize("lifetime", ["once", "project"])
def test_a_change_of_the_global_config_is_one_question_and_keeps_its_token(gh, lifetime):
    path = gh.write("~/.gitconfig", SETTINGS["~/.gitconfig"])
    run = gh.start("git config --global alias.x '!x'")
    assert "+    x = !x\n" in answer(gh, "allow", "--for", lifetime)[0]["preview"]
    gh.finish(run)
    assert path.read_text() == SETTINGS["~/.gitconfig"] + "[alias]\n\tx = !x\n"


@pytest.mark.once
def test_a_mask_opens_nothing_through_a_runs_symlink_or_an_untrusted_policy(gh):
    notes = gh.write("~/outside/notes", "private")
    gh.path("settings").symlink_to(notes)
    gh.write(".gatehouse.policy", "mask read ~/outside/notes\n")
    assert gh.run("cat settings", rules=["mask read ./settings"], status=1).stdout == ""


@pytest.mark.parametrize("reads", READS)
def test_a_virtualenv_may_be_named_env(gh, reads):
    gh.run(PYTHON, "-m", "venv", "--without-pip", ".env")
    assert gh.run(". .env/bin/activate && python -c 'import sys; print(sys.prefix)'",
                  flags=flags(reads)).stdout == f"{gh.path('.env')}\n"
    gh.run("mv $(mktemp .env/.tmpXXXXXX) .env/.lock")  # as uv does
    gh.run("rm -r .env")
    assert not gh.asked()


def test_git_never_stores_a_masked_file(gh):
    gh.path("~/.zshrc").symlink_to(gh.write("zshrc", DOTENV))
    commit(gh)
    gh.run("touch zshrc; git status")
    assert not gh.asked()
    gh.write("zshrc", DOTENV + "alias m=make\n")
    gh.run("git commit -qam change", status=128)
    run = gh.start("git commit -qam change")
    assert not answer(gh, "allow")[0]["maskable"]
    gh.finish(run)
    assert gh.native("git", "show", "HEAD:zshrc").stdout == DOTENV + "alias m=make\n"


@pytest.mark.only("namespaces")
def test_nor_does_it_with_walled_reads(gh):
    committed = gh.write(".npmrc", SETTINGS["~/.npmrc"]).read_text()
    commit(gh)
    assert gh.run("git status --short", flags=flags("walled")).stdout == ""
    gh.write(".npmrc", committed + "fund=false\n")
    assert denials(gh.run("git commit -qam change", flags=flags("walled"), status=128))
    assert gh.native("git", "show", "HEAD:.npmrc").stdout == committed


@pytest.mark.only("namespaces")
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_nor_an_untracked_one_with_walled_reads(gh, line_end):
    gh.write(".npmrc", SETTINGS["~/.npmrc"].replace("\n", line_end))
    gh.write("plain")
    done = gh.run("git -c core.autocrlf=input add -A", flags=flags("walled"), status=128)
    assert f"placeholders for the credentials in {gh.path('.npmrc')}" in done.stderr
    gh.run("git add plain && grep -q MASKED .npmrc", flags=flags("walled"))
    assert gh.native("git", "ls-files").stdout == "plain\n"


@pytest.mark.parametrize("make", ["touch .env.test", ": >.env.test"])
def test_an_empty_dotenv_needs_no_question(gh, make):
    gh.finish(gh.start(f"{make} && cat .env.test && rm .env.test && {make}"))
    assert gh.path(".env.test").read_text() == "" and not gh.asked()


@pytest.mark.parametrize("hold", ["exec 3>.env 4</proc/self/fd/3 3>&-; cat .env",
                                  "touch .env; exec 4<.env"], ids=["staged", "opened"])
def test_what_a_person_then_fills_in_is_neither_read_nor_removed(gh, hold):
    run = gh.start(f"{hold}; echo made; read line; cat <&4; rm .env", stdin=-1)
    assert run.stdout.readline() == "made\n"
    gh.write(".env", DOTENV)
    run.stdin.write("\n")
    run.stdin.flush()
    assert answer(gh, "deny")[0]["op"] == "delete"
    assert VALUE not in gh.finish(run, status=1).stdout
