"""A web server on loopback with a certificate authority of its own, for inspected connections."""

import base64
import gzip
import hashlib
import http.server
import json
import os
import socket
import ssl
import struct
import subprocess
import threading

from harness import TIMEOUT

HOST = "api.example.test"
OTHER = "other.example.test"


def make_certificates(folder, names=f"DNS:{HOST},DNS:{OTHER}"):
    """Leaves ca.pem, and server.pem with its key."""
    def request(name, *options):
        subprocess.run(
            ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
             "-nodes", "-days", "2", "-subj", f"/CN={name}", "-keyout", f"{name}.key",
             "-out", f"{name}.pem", *options], cwd=folder, check=True, capture_output=True)

    request("ca", "-addext", "keyUsage=critical,keyCertSign")
    request("server", "-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE",
            "-addext", f"subjectAltName={names}")


class Handler(http.server.BaseHTTPRequestHandler):
    """A path's first segment picks an on_ method; any other path echoes the request."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def setup(self):
        super().setup()
        self.server.connections.append(self.connection)

    def read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, body, status=200, headers=None):
        self.head(status, {"Content-Length": len(body), **(headers or {})})
        if self.command != "HEAD":
            self.wfile.write(body)

    def serve(self):
        self.body = self.read_body()
        self.server.requests.append((self.command, self.path, self.headers))
        getattr(self, "on_" + self.path.split("/")[1], self.on_echo)()

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = serve

    @property
    def key(self):
        return self.headers.get("Authorization", "")

    def on_echo(self):
        echo = {"key": self.key, "sum": hashlib.sha256(self.body).hexdigest()}
        self.reply(json.dumps(echo).encode(), headers={"Echo": self.key})

    def on_gzip(self):
        self.reply(gzip.compress(self.key.encode()), headers={"Content-Encoding": "gzip"})

    def on_events(self):
        """Sends an event a byte a chunk, and ends only once /release has been asked for."""
        self.head(200, {"Transfer-Encoding": "chunked", "Content-Type": "text/event-stream"})
        for byte in f"data: {self.key}\n\n".encode():
            self.wfile.write(b"1\r\n%c\r\n" % byte)
        self.server.released.wait(TIMEOUT)
        self.wfile.write(b"0\r\n\r\n")

    def on_release(self):
        self.server.released.set()
        self.reply(b"")

    def on_large(self):
        megabytes = int(self.path.split("/")[2])
        self.head(200, {"Content-Length": megabytes << 20})
        for _ in range(megabytes):
            self.wfile.write(b"x" * (1 << 20))

    def on_cut(self):
        self.head(200, {"Content-Length": 100})
        self.wfile.write(b"only this\n")
        self.close_connection = True

    def on_reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        os.close(self.connection.detach())
        self.close_connection = True

    def on_stall(self):
        self.rfile.read(1)
        self.close_connection = True

    def on_socket(self):
        """A WebSocket that answers one message with that message and the key."""
        digest = hashlib.sha1(self.headers["Sec-WebSocket-Key"].encode() +
                              b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest()
        self.head(101, {"Upgrade": "websocket", "Connection": "Upgrade",
                        "Sec-WebSocket-Accept": base64.b64encode(digest).decode()})
        _, size, *mask = self.rfile.read(6)
        text = bytes(byte ^ mask[i % 4] for i, byte in enumerate(self.rfile.read(size & 127)))
        text += self.key.encode()
        self.wfile.write(bytes([0x81, len(text)]) + text)
        self.close_connection = True

    def on_git(self):
        if self.key != self.server.git_key:
            self.reply(b"", 401, {"WWW-Authenticate": 'Basic realm="git"'})
            return
        path, _, query = self.path.partition("?")
        variables = {
            "PATH": os.environ["PATH"], "GIT_PROJECT_ROOT": self.server.git_root,
            "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "user", "REQUEST_METHOD": self.command,
            "PATH_INFO": path[len("/git"):], "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        output = subprocess.run(["git", "http-backend"], input=self.body, env=variables,
                                stdout=subprocess.PIPE, check=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        self.reply(body, headers=dict(line.split(": ", 1) for line in head.decode().split("\r\n")))


class WebServer(http.server.ThreadingHTTPServer):
    """Speaks TLS if it is given the folder of make_certificates."""

    request_queue_size = 128

    def __init__(self, certificates=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.port = self.server_address[1]
        self.url = f"{'https' if certificates else 'http'}://{HOST}:{self.port}"
        self.requests = []
        self.connections = []
        self.released = threading.Event()
        if certificates:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificates / "server.pem", certificates / "server.key")
            self.socket = context.wrap_socket(self.socket, server_side=True,
                                              do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, address):
        """Tests break connections on purpose."""

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def seen(self):
        return [f"{method} {path}" for method, path, _ in self.requests]

    def keys(self):
        return [headers["Authorization"] for _, _, headers in self.requests]
