"""The real agents work over TLS with an API key that they never see."""

import io
import json

import pytest

import mock_model
from test_agents import AGENTS, claude, codex, gemini
from web_server import HOST, WebServer, make_certificates

KEY = "made-up-key-7d41c09be5a2f638"


@pytest.mark.agents
@pytest.mark.parametrize("agent, variable, header", [
    (claude, "ANTHROPIC_API_KEY", "X-Api-Key"),
    (codex, "OPENAI_API_KEY", "Authorization"),
    (gemini, "GEMINI_API_KEY", "X-Goog-Api-Key"),
])
def test_a_masked_key(gh, agent, variable, header):
    keys = set()

    class Model(mock_model.Handler):
        lines = [f"grep -ahoz '{variable}=.*' /proc/[0-9]*/environ | tr '\\0' ' '"]
        log = io.StringIO()
        last_request = None

        def do_POST(self):
            keys.add(self.headers[header].split()[-1])
            super().do_POST()

    make_certificates(gh.outside)
    with WebServer(gh.outside) as server:
        server.RequestHandlerClass = Model
        command = agent(gh, server.url)
        gh.run(*command, flags=["--auto"], timeout=240,
               rules=[f"host {HOST} 127.0.0.1", f"secret {variable} {HOST}"],
               env={variable: KEY, "SSL_CERT_FILE": str(gh.outside / "ca.pem"),
                    "PATH": f"{AGENTS}:{gh.env['PATH']}", "SHELL": "/bin/bash"})
    assert keys == {KEY}
    seen = str(json.loads(Model.log.getvalue())["result"])
    assert f"{variable}=masked" in seen and KEY not in seen
