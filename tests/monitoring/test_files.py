"""The rules, dashboards and deployment files, as files."""

import json
import re
import runpy

import pytest
import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard

from tests.support.judging import ROOT
from tests.support.programs import node_project, program, run, spinwatch

RULES = yaml.safe_load((ROOT / "rules" / "spinwatch.rules.yml").read_text())
ALERTS = [rule for group in RULES["groups"] for rule in group["rules"] if "alert" in rule]
BOARDS = [json.loads(path.read_text()) for path in sorted((ROOT / "grafana" / "dashboards").iterdir())]


@pytest.mark.parametrize("folder", ["grafana", "rules"])
def test_generated_files_match_their_generator(folder):
    for path, text in runpy.run_path(str(ROOT / folder / "generate.py"))["files"]().items():
        assert path.read_text("utf-8") == text, "run make generated"


def test_the_kubernetes_form_has_the_same_rules():
    assert yaml.safe_load((ROOT / "rules" / "prometheusrule.yml").read_text())["spec"] == RULES


@pytest.mark.parametrize(
    ("labels", "receiver"),
    [
        ("severity=page service=checkout", "checkout-pager"),
        ("severity=ticket service=checkout", "checkout-tickets"),
        ("severity=page service=shop", "pager"),
        ("severity=ticket", "tickets"),
    ],
)
def test_a_team_gets_its_services_alerts_and_the_rest_go_to_the_default(labels, receiver):
    routing = f"--config.file={ROOT / 'rules' / 'alertmanager.yml'}"
    assert run(program("amtool"), "config", "routes", "test", routing, *labels.split()).stdout.strip() == receiver


def test_promtool_passes_the_rule_tests():
    done = run(program("promtool"), "test", "rules", ROOT / "rules" / "spinwatch.test.yml")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("alert", ALERTS, ids=lambda alert: alert["alert"])
def test_each_alert_is_tested_at_its_edge_and_has_a_runbook(alert):
    name, tests = alert["alert"], yaml.safe_load((ROOT / "rules" / "spinwatch.test.yml").read_text())["tests"]
    checks = [[each for each in test.get("promql_expr_test", ()) if name in each["expr"]] for test in tests]
    fired = [{int(each["eval_time"][:-1]): bool(each["exp_samples"]) for each in test} for test in checks]
    assert any(firing and times.get(minute - 1) is False for times in fired for minute, firing in times.items())
    assert alert["annotations"]["runbook_url"] == f"docs/runbooks.md#{name.lower()}"
    assert re.search(rf"^## {name}\n[^#]*\n1\. [^#]*\n2\. ", (ROOT / "docs" / "runbooks.md").read_text(), re.M)


@pytest.mark.parametrize("board", BOARDS, ids=lambda board: board["uid"])
def test_each_dashboard_is_complete_and_survives_the_sdks_schema(board):
    register_default_plugins()
    again = json.loads(JSONEncoder().encode(Dashboard.from_json(board)))
    assert again | {"templating": None} == board | {"templating": None}
    assert [each["name"] for each in board["templating"]["list"]] == ["datasource", "job", "service", "task_type"]
    for panel in board["panels"]:
        assert panel["type"] in ("stat", "table", "timeseries")
        assert panel["fieldConfig"]["defaults"]["unit"] in ("short", "s", "percentunit", "currencyUSD", "suffix:×")
        assert panel["description"]
        assert panel["datasource"]["uid"] == "${datasource}"


@pytest.mark.parametrize(("mistake", "valid"), [(("", ""), True), (('"gridPos"', '"gridPosition"'), False)])
def test_the_dashboards_type_check_against_grafanas_own_schema(tmp_path, mistake, valid):
    modules = node_project() / "node_modules"
    (tmp_path / "node_modules").symlink_to(modules)
    # JSON has an enum's value where TypeScript wants its member.
    (tmp_path / "boards.ts").write_text(
        'import type { Dashboard } from "@grafana/schema";\n'
        "type Json<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]: Json<T[K]> } : T;\n"
        f"export const boards: Json<Dashboard>[] = {json.dumps(BOARDS, indent=1).replace(*mistake)};"
    )
    flags = "--noEmit", "--skipLibCheck", "--module", "preserve"
    done = run(modules / ".bin" / "tsc", *flags, "boards.ts", cwd=tmp_path)
    assert (done.returncode == 0) == valid, done.stdout[:3_000]


def test_the_collector_retries_and_routes_by_trace_id_or_else_by_resource():
    config = yaml.safe_load((ROOT / "deploy" / "otel-collector.yml").read_text())
    keys = {}
    for pipeline, parts in config["service"]["pipelines"].items():
        (exporter,) = (config["exporters"][name] for name in parts["exporters"])
        assert exporter["retry_on_failure"]["enabled"]
        assert exporter["sending_queue"]["enabled"]
        assert set(parts.get("processors", ())) <= config["processors"].keys()
        keys[pipeline] = exporter["routing_key"]
    assert keys == {"traces": "traceID", "logs": "traceID", "logs/without_trace_id": "resource"}


@pytest.mark.parametrize("name", ["compose.yml", "fleet.yml"])
def test_everything_that_compose_mounts_exists(name):
    services = yaml.safe_load((ROOT / "deploy" / name).read_text())["services"]
    mounts = [volume.split(":")[0] for service in services.values() for volume in service.get("volumes", [])]
    assert mounts
    assert all((ROOT / "deploy" / each).exists() for each in mounts if each.startswith("."))


def test_the_files_are_written_with_the_users_links_and_edits_are_kept(tmp_path):
    links = "--runbook-url", "https://wiki.example/runbooks", "--grafana-url", "https://grafana.example/"
    assert spinwatch("monitoring", tmp_path, *links).returncode == 0
    rules = tmp_path / "rules" / "spinwatch.rules.yml"
    assert "https://wiki.example/runbooks#spinwatchgone" in rules.read_text()
    assert "https://grafana.example/d/spinwatch-task" in rules.read_text()
    rules.write_text("edited")
    assert (spinwatch("monitoring", tmp_path, *links).returncode, rules.read_text()) == (2, "edited")
