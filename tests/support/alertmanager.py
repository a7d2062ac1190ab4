"""Debian's Alertmanager on loopback, with the shipped routing, and a webhook for its notices."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.live import ROOT, Process, free_port, get, program

ROUTING = ROOT / "deploy/alertmanager/alertmanager.yml"


class Alertmanager(Process):
    """With a `webhook`, the routing's example of one is turned on, and its minutes become a few seconds."""

    def __init__(self, folder, webhook=None, wait=3, *flags):
        folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        routing = ROUTING.read_text()
        if webhook:
            routing = re.sub(r"# (webhook_configs|  - url|    max_alerts)", r"\1", routing)
            routing = re.sub(r"http://\S+", webhook.url, routing)
            routing = re.sub(r"(group_wait|group_interval): \w+", rf"\1: {wait}s", routing)
        (folder / "alertmanager.yml").write_text(routing)
        flags = [f"--web.listen-address=127.0.0.1:{self.port}", "--cluster.listen-address=", *flags]
        flags += ["--config.file=alertmanager.yml", "--storage.path=data"]
        super().__init__([program("prometheus-alertmanager"), *flags], folder / "log", cwd=folder)

    def start(self):
        return self.spawn()._started(lambda: get(f"{self.url}/-/ready")[0], "Alertmanager")

    def alerts(self):
        """Those that are firing there."""
        return json.loads(get(f"{self.url}/api/v2/alerts")[1])

    def cells(self):
        return sorted(alert["labels"]["cell"] for alert in self.alerts())


class Webhook(ThreadingHTTPServer):
    def __init__(self, status=200):
        self.notices, self.status = [], status
        super().__init__(("127.0.0.1", 0), _Hook)
        self.url = f"http://127.0.0.1:{self.server_port}/alerts"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.notices.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.last = self.path, self.headers
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass
