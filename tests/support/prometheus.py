"""A real Prometheus on loopback, with the chart's rules made to fire at once."""

import contextlib
import json
import struct
import threading
import urllib.parse
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

from wattnap.assets import asset_dir
from wattnap_sim.lab.software.metrics import running_prometheus

MONITORING = asset_dir("charts") / "wattnap" / "monitoring"
RULE_FILES = (MONITORING / "alerts.yaml", MONITORING / "sleepers.yaml")


def groups():
    return [group for path in RULE_FILES for group in yaml.safe_load(path.read_text())["groups"]]


def series(metric, value=1, /, **labels):
    pairs = ",".join(f"{key}={json.dumps(text)}" for key, text in labels.items())
    return f"{metric}{{{pairs}}} {value}"


@contextlib.contextmanager
def exporting(lines):
    """Serves what `lines` returns. Yields the address."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = "".join(f"{line}\n" for line in lines()).encode()
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Prometheus:
    def __init__(self, address):
        self._address = address

    def get(self, path, **query):
        url = f"http://{self._address}/api/v1/{path}?{urllib.parse.urlencode(query)}"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(url, timeout=30) as response:
            return json.load(response)["data"]

    def query(self, expression):
        result = self.get("query", query=expression)["result"]
        return [(each["metric"], float(each["value"][1])) for each in result]

    def alerts(self, name=None):
        """The labels of those that fire."""
        alerts = (alert["labels"] for alert in self.get("alerts")["alerts"])
        return [labels for labels in alerts if name in (None, labels["alertname"])]

    def rules(self):
        return [rule for group in self.get("rules")["groups"] for rule in group["rules"]]


@contextlib.contextmanager
def scraping(home, **targets):
    """Takes the address of each job."""
    prompt = groups()
    for rule in (rule for group in prompt for rule in group["rules"]):
        rule.pop("for", None)
    (home / "rules.yaml").write_text(yaml.safe_dump({"groups": prompt}))
    jobs = [
        {"job_name": job, "honor_labels": True, "static_configs": [{"targets": [address]}]}
        for job, address in targets.items()
    ]
    intervals = {"scrape_interval": "2s", "evaluation_interval": "1s"}
    config = {"global": intervals, "rule_files": ["rules.yaml"], "scrape_configs": jobs}
    with running_prometheus(home, config) as address:
        yield Prometheus(address)


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, body):
    return bytes([number << 3 | 2]) + _varint(len(body)) + body


def remote_write(address, series):
    """Stores each series, which is its labels and its pairs of a time and a value."""
    message = b""
    for labels, samples in series:
        parts = [
            _field(1, _field(1, k.encode()) + _field(2, labels[k].encode())) for k in sorted(labels)
        ]
        parts += [
            _field(2, struct.pack("<BdB", 9, v, 16) + _varint(at * 1000)) for at, v in samples
        ]
        message += _field(1, b"".join(parts))
    # Snappy allows a block that is one literal.
    block = _varint(len(message)) + struct.pack("<BI", 63 << 2, len(message) - 1) + message
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.open(f"http://{address}/api/v1/write", block, timeout=30).close()
