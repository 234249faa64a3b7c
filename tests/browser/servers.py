"""The site, and a hub for it to download from, both on loopback."""

import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any


@contextmanager
def serving(handler: Callable[..., BaseHTTPRequestHandler]) -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=partial(server.serve_forever, 0.02), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class SiteHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: Any) -> None:
        pass


@dataclass
class Hub:
    folders: dict[str, Path] = field(default_factory=dict)  # By the model's name.
    endpoint: str = ""
    reachable: bool = True
    # Weights stop halfway, until `resume` is set and the connection is dropped.
    stalls: bool = False
    resume: threading.Event = field(default_factory=threading.Event)


class HubHandler(SiteHandler):
    def __init__(self, hub: Hub, *arguments: Any) -> None:
        self.hub = hub
        super().__init__(*arguments)

    def answer(self, status: int, **headers: object) -> None:
        self.send_response(status)
        self.send_header("Access-Control-Allow-Origin", "*")
        self.send_header("Access-Control-Expose-Headers", "ETag")
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()

    def do_GET(self) -> None:
        name, file = self.path[1:].split("/resolve/main/")
        if not self.hub.reachable:
            return
        if name not in self.hub.folders:
            return self.answer(401)
        path = self.hub.folders[name] / file
        if not path.is_file():
            return self.answer(404)

        body = path.read_bytes()
        self.answer(200, Content_Length=len(body), ETag=f'"{hashlib.sha1(body).hexdigest()}"')
        stalling = self.hub.stalls and file == "model.safetensors"
        # The browser hangs up on a file that it has cached.
        with suppress(ConnectionError):
            self.wfile.write(body[: len(body) // 2] if stalling else body)
        if stalling:
            self.hub.resume.wait(60)
