"""`spinwatch serve`, nginx, Prometheus and Alertmanager, as real processes."""

import json
import re
import sys
from contextlib import contextmanager
from urllib.parse import urlencode

import yaml

from tests.support import otlp
from tests.support.judging import ROOT
from tests.support.programs import SPINWATCH, fetch, free_address, json_lines, program, running, total, until

JSON, PROTOBUF = {"Content-Type": "application/json"}, {"Content-Type": "application/x-protobuf"}
_CAPPED = """
import os, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, [int(sys.argv[1])] * 2)
os.execv(sys.argv[2], sys.argv[2:])
"""


def post(address, spans, **headers):
    return fetch(f"http://{address}/v1/traces", otlp.protobuf(otlp.request(spans)), PROTOBUF | headers)[0]


class Receiver:
    def __init__(self, folder, *, memory=None, **settings):
        folder.mkdir(exist_ok=True)
        self.http, self.grpc, self.metrics = free_address(), free_address(), free_address()
        self.log, self._events = folder / "log", folder / "events.jsonl"
        self._token = {"Authorization": f"Bearer {settings.get('server_token')}"}
        flags = [
            "--otlp-http",
            self.http,
            "--otlp-grpc",
            self.grpc,
            "--metrics",
            self.metrics,
            "--events",
            self._events,
        ]
        variables = {f"SPINWATCH_{name.upper()}": str(value) for name, value in settings.items()}
        cap = [sys.executable, "-c", _CAPPED, memory] if memory else []
        self._running = running(*cap, *SPINWATCH, "serve", *flags, address=self.grpc, log=self.log, **variables)

    def __enter__(self):
        self.process = self._running.__enter__()
        until(lambda: "listening" in self.log.read_text())
        return self

    def __exit__(self, *error):
        self._running.__exit__(*error)

    @property
    def events(self):
        return json_lines(self._events.read_text().rpartition("\n")[0])

    def total(self, name, **labels):
        return total(fetch(f"http://{self.metrics}/metrics", headers=self._token)[2], f"spinwatch_{name}", **labels)


def nginx(folder, address, receivers):
    """With the shipped configuration, for any number of receivers."""
    site = (ROOT / "deploy" / "nginx.conf").read_text().replace("127.0.0.1:4318", address)
    site = re.sub(r"server receiver-2:\d+;", "", site)
    site = site.replace("server receiver-1:4318;", "".join(f"server {each.http};" for each in receivers))
    site = site.replace("server receiver-1:9464;", "".join(f"server {each.metrics};" for each in receivers))
    paths = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    main = f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off; {paths}\n{site} }}"
    (folder / "nginx.conf").write_text(main)
    return running(
        program("nginx"), "-e", "stderr", "-c", folder / "nginx.conf", address=address, log=folder / "nginx.log"
    )


@contextmanager
def alertmanager(folder, url):
    """With the shipped routing, made quick, and its receivers at `url`. Yields its address."""
    routing = (ROOT / "rules" / "alertmanager.yml").read_text().replace("http://127.0.0.1:5001", url)
    (folder / "am.yml").write_text(re.sub(r"(group_wait|group_interval): \w+", r"\1: 1s", routing))
    address = free_address()
    flags = f"--config.file={folder}/am.yml", f"--storage.path={folder}", f"--web.listen-address={address}"
    with running(
        program("prometheus-alertmanager", "alertmanager"), *flags, "--cluster.listen-address=", address=address
    ):
        yield address


@contextmanager
def prometheus(folder, jobs, alertmanager=None, token="none"):
    """With the shipped rules, scraping every second. Yields a function that asks its API."""
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(ROOT / "rules" / "spinwatch.rules.yml")],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager] if alertmanager else []}]}]},
        "scrape_configs": [
            {"job_name": job, "authorization": {"credentials": token}, "static_configs": [{"targets": targets}]}
            for job, targets in jobs.items()
        ],
    }
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = free_address()
    flags = [
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/tsdb",
        f"--web.listen-address={address}",
    ]

    def ask(query, route="query"):
        status, _, body = fetch(f"http://{address}/api/v1/{route}?{urlencode({'query': query})}")
        assert status == 200, (query, body)
        data = json.loads(body)["data"]
        return data["result"] if route == "query" else data

    with running(
        program("prometheus"), *flags, "--enable-feature=exemplar-storage", address=address, log=folder / "log"
    ):
        until(lambda: fetch(f"http://{address}/-/ready")[0] == 200)
        yield ask
