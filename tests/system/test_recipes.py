"""The manual's scripts, run as they are printed there."""

import re
import shutil
import subprocess

import pytest

from harness import SOURCE, until

pytestmark = pytest.mark.once


def recipe(page, heading):
    text = (SOURCE / "share/doc" / page).read_text()
    return re.search(rf"# {heading}\n.*?```sh\n(.*?)```", text, re.DOTALL)[1]


def test_a_program_makes_a_sandbox_uses_it_and_ends_it(gh):
    done = gh.native("sh", "-e", "-c", recipe("recipes.md", "A sandbox for a program"),
                     env={"TZ": "UTC"})
    assert " UTC " in done.stdout.splitlines()[0] and "cat /tmp/started" in done.stdout
    assert [run["state"] for run in gh.json("ps", "--all")] == ["stopped"]


@pytest.fixture
def desktop(gh):
    """A real notification server, whose menu presses the button that is named in ~/press."""
    missing = [name for name in ("dunst", "Xvfb", "notify-send") if not shutil.which(name)]
    assert not missing, "make deps test-heavy installs these"
    display = gh.spawn("Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-nolisten", "unix",
                       "-nolock")
    gh.env["DISPLAY"] = ":" + display.stdout.readline().strip()
    bus = gh.spawn("dbus-daemon", "--session", "--nofork", "--print-address",
                   f"--address=unix:path={gh.root}/bus")
    gh.env["DBUS_SESSION_BUS_ADDRESS"] = bus.stdout.readline().strip()
    menu = gh.write("~/menu", '#!/bin/sh\ntee ~/offered | grep "^#$(cat ~/press)"\n', 0o755)
    settings = gh.write("~/dunstrc", f"[global]\ndmenu = {menu}\n[urgency_normal]\ntimeout = 0\n")
    with open(gh.home / "shown", "w") as shown:
        gh.spawn("dunst", "-print", "-conf", settings, stdout=shown, stderr=subprocess.DEVNULL)
    until(lambda: "org.freedesktop.Notifications" in gh.native(
        "dbus-send", "--print-reply", "--dest=org.freedesktop.DBus", "/",
        "org.freedesktop.DBus.ListNames").stdout, "the notification server")
    gh.write("~/.local/bin/gatehouse-notify",
             recipe("overnight.md", "Allow and Deny on the desktop"), 0o755)

    def press(button):
        until(lambda: gh.native("dunstctl", "count", "displayed").stdout.strip() != "0")
        gh.write("~/press", button)
        gh.native("dunstctl", "context")
    return press


@pytest.mark.heavy
@pytest.mark.parametrize("name, button, status, buttons", [
    (r"outside/<b>\074i", "Allow", 0, ["Allow", "Deny"]),
    ("outside/note", "Deny", 1, ["Allow", "Deny"]),
    (".ssh/id_rsa", "Deny", 1, ["Deny"]),
    ("outside/" + "long" * 40, "Deny", 1, ["Deny"])])
def test_a_desktop_notification_answers(gh, desktop, name, button, status, buttons):
    run = gh.start("cat", gh.write(f"~/{name}", "text"),
                   rules=["notify ~/.local/bin/gatehouse-notify"])
    gh.pending()
    desktop(button)
    gh.finish(run, status=status)
    assert sorted(re.findall(r"^#(\w+)", (gh.home / "offered").read_text(), re.M)) == buttons
    shown = gh.home / "shown"
    until(lambda: "exited with status" in shown.read_text(), "word of the end")
    assert name.replace("<", "&lt;").replace(">", "&gt;") in shown.read_text()
