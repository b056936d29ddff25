"""Overlays on folders that have mounts inside them."""

import pytest

from snapshot import snapshot
from trials import with_mounts

pytestmark = [pytest.mark.once, pytest.mark.only("namespaces")]


def test_an_ephemeral_workspace_may_have_mounts_inside(gh):
    for name in ("top", "src/a", "deep/mounted here/covered", "deep/beside", "fixed/covered"):
        gh.write(name, "old\n")
    gh.write("~/outside/shown", "old\n")
    gh.write("large", "x" * (2 << 20))
    gh.path("link").symlink_to("top")
    before = snapshot(gh.project), snapshot(gh.outside)
    mounts = f"""mount --bind {gh.outside} 'deep/mounted here'
                 mount -o bind,ro {gh.outside} fixed"""
    script = """for f in link src/a deep/*/shown deep/beside; do echo new >>"$f"; cat "$f"; done
                rm top; ls . deep/mounted* fixed; wc -c <large; ! echo >large && ! echo >fixed/x"""
    done = gh.native(*with_mounts(mounts, *gh.run_words([script], flags=["--ephemeral"])))
    assert done.stdout.split("\n") == [
        *["old", "new"] * 4, ".:", "deep", "fixed", "large", "link", "src", "",
        "deep/mounted here:", "shown", "", "fixed:", "shown", str(2 << 20), ""]
    assert done.stderr.count("Read-only file system") == 2
    assert (snapshot(gh.project), snapshot(gh.outside)) == before
