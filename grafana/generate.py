"""Write the dashboards. Run with `make generated`."""

import json
from pathlib import Path

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import BigValueColorMode, DataSourceRef, LegendDisplayMode, LegendPlacement
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
JOB = 'job=~"$job"'
SERVICE = f'{JOB}, service=~"$service"'
TASK = f'{SERVICE}, task_type=~"$task_type"'
# $__rate_interval is at least four times a query's minimum step or, if it has none, the data source's scrape interval,
# which is 15 s unless someone set it. With this step a rate finds data at scrapes a minute apart, on any data source.
MIN_STEP = "1m"
RECOVERED = "Of the runs that had one and finished in the last hour. Some would have recovered without it."


def rate(metric: str, by: str = "", where: str = TASK) -> str:
    return f"sum by ({by}) (rate(spinwatch_{metric}{{{where}}}[$__rate_interval]))"


def per_minute(metric: str, by: str = "", where: str = TASK) -> str:
    return f"60 * {rate(metric, by, where)}"


def in_range(metric: str, where: str = TASK) -> str:
    return f"sum(increase(spinwatch_{metric}{{{where}}}[$__range]))"


def now(how: str, metric: str, by: str = "", where: str = TASK) -> str:
    return f"{how} by ({by}) (spinwatch_{metric}{{{where}}})"


def tile(
    title: str, text: str, unit: str, query: str, *, red_from: float | None = None, empty: str = "0"
) -> stat.Panel:
    steps = [model.Threshold(color="text" if red_from is None else "green")]
    steps += [] if red_from is None else [model.Threshold(value=red_from, color="red")]
    return (
        stat.Panel()
        .title(title)
        .description(text)
        .unit(unit)
        .no_value(empty)
        .datasource(SOURCE)
        .span(6)
        .height(4)
        .color_mode(BigValueColorMode.VALUE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
        .with_target(prometheus.Dataquery().ref_id("A").expr(query).instant())
    )


def graph(title: str, text: str, unit: str, queries: dict[str, str], *, exemplars: bool = False) -> timeseries.Panel:
    legend = common.VizLegendOptions().show_legend(True).display_mode(LegendDisplayMode.LIST)
    panel = timeseries.Panel().title(title).description(text).unit(unit).min(0).datasource(SOURCE).span(12).height(8)
    panel.legend(legend.placement(LegendPlacement.BOTTOM)).fill_opacity(10)
    for letter, (name, query) in zip("ABC", queries.items(), strict=False):
        target = prometheus.Dataquery().ref_id(letter).expr(query).legend_format(name).exemplar(exemplars)
        panel.with_target(target.interval(MIN_STEP).range())
    if all(name.startswith("{{task_type}}") for name in queries):
        url = "/d/spinwatch-task?var-task_type=${__field.labels.task_type:percentencode}&${job:queryparam}"
        url += "&${service:queryparam}"
        link = dashboard.DashboardLink("Open this task type").url(
            f"{url}&${{datasource:queryparam}}&${{__url_time_range}}"
        )
        panel.data_links([link])
    return panel


def paging() -> table.Panel:
    """It reads the alert itself, so it follows any change to the rule's thresholds."""
    firing = f'ALERTS{{{TASK}, alertname="SpinwatchRunawayRun", alertstate="firing"}}'
    runs = f"spinwatch_runaway_wasted_tokens{{{TASK}}} and on (run) {firing}"
    # Without the view.url setting, a link goes to the address that Prometheus scrapes.
    linked = f'label_replace({runs}, "view_url", "http://$1", "instance", "(.*)")'
    own = f'spinwatch_runaway_wasted_tokens{{{TASK}, view_url!=""}} and on (run) {firing}'
    queries = {
        "A": f"max by (run, task_type, signal, subject, service, view_url) (({own}) or on (run) {linked})",
        "B": f"max by (run, partial) (spinwatch_runaway_wasted_usd{{{TASK}}} and on (run) {firing})",
    }
    titles = {
        "run": "Run",
        "task_type": "Task type",
        "service": "Service",
        "signal": "Signal",
        "subject": "Tool or check",
        "Value #A": "Tokens without progress",
        "Value #B": "Dollars without progress",
        "partial": "Some tokens unpriced",
        "view_url": "Live view",
    }
    columns = {
        "excludeByName": {"Time": True},
        "indexByName": {name: index for index, name in enumerate(titles)},
        "renameByName": titles,
    }
    link = {
        "title": "Open this run",
        "url": '${__data.fields["Live view"]:raw}/runs/${__value.raw}',
        "targetBlank": True,
    }
    panel = table.Panel().title("Runs that are paging").description("Follow a run to read it, stop it or mark it.")
    panel.unit("short").no_value("none").datasource(SOURCE).span(24).height(6)
    for letter, query in queries.items():
        panel.with_target(prometheus.Dataquery().ref_id(letter).expr(query).format(PromQueryFormat.TABLE).instant())
    panel.with_transformation(model.DataTransformerConfig(id_val="merge", options={}))
    panel.with_transformation(model.DataTransformerConfig(id_val="organize", options=columns))
    panel.override_by_name("Run", [model.DynamicConfigValue(id_val="links", value=[link])])
    panel.override_by_name(titles["Value #B"], [model.DynamicConfigValue(id_val="unit", value="currencyUSD")])
    return panel


def board(uid: str, title: str, text: str, panels: list) -> model.Dashboard:
    made = dashboard.Dashboard(f"Spinwatch / {title}").uid(f"spinwatch-{uid}").description(text).tags(["spinwatch"])
    made.refresh("30s").time("now-3h", "now").tooltip(model.DashboardCursorSync.CROSSHAIR)
    others = dashboard.DashboardLink("Spinwatch").type(model.DashboardLinkType.DASHBOARDS).tags(["spinwatch"])
    made.link(others.include_vars(True).keep_time(True))
    made.with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    sources = {
        "job": "spinwatch_build_info",
        "service": f"spinwatch_runs_total{{{JOB}}}",
        "task_type": f"spinwatch_runs_total{{{SERVICE}}}",
    }
    for name, series in sources.items():
        variable = dashboard.QueryVariable(name).label(name.replace("_", " ").capitalize()).datasource(SOURCE)
        variable.query(f"label_values({series}, {name})").refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        made.with_variable(
            variable.multi(True).include_all(True).all_value(".*").sort(model.VariableSort.ALPHABETICAL_ASC)
        )
    for number, panel in enumerate(panels, 1):
        made.with_panel(panel.id(number))
    built = made.build()
    for each in built.templating.list_val:  # the SDK fills in fields that only interval variables have
        each.auto = each.auto_min = each.auto_count = None
    return built


def headline() -> list:
    critical = now("sum", "runs_looping", where=f'{TASK}, severity="critical"')
    share = f"{in_range('wasted_tokens_total')} / ({in_range('tokens_total')} > 0)"
    last = f"time() - max(max_over_time(spinwatch_last_finding_timestamp_seconds{{{TASK}}}[$__range]))"
    return [
        tile("Critical runs now", "Open runs with a critical finding.", "short", critical, red_from=1),
        tile(
            "Tokens without progress",
            "Their share of all tokens in the time range.",
            "percentunit",
            share,
            red_from=0.25,
        ),
        tile("Since the last finding", "Of any signal and severity.", "s", last, empty="none"),
        tile(
            "Spend on priced models",
            "In the time range, at your own prices or list prices. It leaves out spinwatch_unpriced_tokens_total.",
            "currencyUSD",
            in_range("spend_usd_total"),
            empty="no price",
        ),
        paging(),
    ]


def findings(by: str) -> timeseries.Panel:
    legend = " ".join(f"{{{{{label}}}}}" for label in by.split(", "))
    text = "Each dot is a run: follow it to its trace."
    return graph("Findings a minute", text, "short", {legend: per_minute("findings_total", by)}, exemplars=True)


def recovered(by: str, where: str = TASK) -> str:
    """Rulings are rare, so this share is of the last hour."""
    some, every = (
        f"sum by ({by}) (increase(spinwatch_guard_outcomes_total{{{labels}}}[1h]))"
        for labels in (f'{where}, outcome="recovered"', where)
    )
    return f"{some} / ({every} > 0)"


def fleet() -> model.Dashboard:
    flagged = f"{rate('runs_flagged_total', 'task_type')} / ({rate('runs_total', 'task_type')} > 0)"
    by_task = [
        ("Runs looping now", "Open runs with a finding.", "short", now("sum", "runs_looping", "task_type")),
        (
            "Tokens without progress a minute",
            "By flagged runs.",
            "short",
            per_minute("wasted_tokens_total", "task_type"),
        ),
        ("Share of runs flagged", "Runs flagged over runs ended.", "percentunit", flagged),
        ("Tokens a minute", "Input and output.", "short", per_minute("tokens_total", "task_type")),
        ("Runs a minute", "Runs that ended.", "short", per_minute("runs_total", "task_type")),
        ("Recovered after a nudge", RECOVERED, "percentunit", recovered("task_type", f'{TASK}, rung="nudge"')),
        ("Recovered after a block", RECOVERED, "percentunit", recovered("task_type", f'{TASK}, rung="block"')),
    ]
    graphs = [graph(title, text, unit, {"{{task_type}}": query}) for title, text, unit, query in by_task]
    return board(
        "fleet", "Fleet", "Which agents are stuck, and what it costs.", [*headline(), findings("task_type"), *graphs]
    )


def task() -> model.Dashboard:
    ratios = {
        f"p{share}": f"histogram_quantile({share / 100}, {rate('run_cost_ratio_bucket', 'le')})" for share in (50, 99)
    }
    tokens = {"all": per_minute("tokens_total"), "without progress": per_minute("wasted_tokens_total")}
    runs = {"open": now("sum", "runs_open"), "{{severity}}": now("sum", "runs_looping", "severity")}
    gate = {
        "{{reason}}": per_minute("gate_decisions_total", "reason"),
        "withdrawn": per_minute("gate_withdrawals_total"),
    }
    waste, seconds = (now("max", f"critical_run_{name}", "instance") for name in ("wasted_tokens", "duration_seconds"))
    rulings = {"{{rung}}": per_minute("guard_rulings_total", "rung")}
    median = now("max", "baseline_median_tokens", "service, task_type")
    panels = [
        *headline(),
        findings("signal, severity"),
        graph("Open runs", "And those among them with a finding.", "short", runs),
        graph("Worst runaway: tokens", "The instance's live view lists it.", "short", {"{{instance}}": waste}),
        graph("Worst runaway: time", "Since it became critical. Two minutes page.", "s", {"{{instance}}": seconds}),
        graph("Tokens a minute", "Input and output.", "short", tokens),
        graph(
            "Cost against the median",
            "Of finished runs. Each dot leads to a trace.",
            "suffix:×",
            ratios,
            exemplars=True,
        ),
        graph("Median tokens a run", "Absent while warming up.", "short", {"{{service}} {{task_type}}": median}),
        graph("Gate decisions a minute", "Only admitted runs enter reflection.", "short", gate),
        graph("Guard rulings a minute", "Nudges, refused calls and stops.", "short", rulings),
        graph("Recovered after a rung", RECOVERED, "percentunit", {"{{rung}}": recovered("rung")}),
    ]
    return board("task", "Task type", "From an alert to the run and its evidence.", panels)


def health() -> model.Dashboard:
    def by(metric: str, labels: str, where: str = JOB) -> dict[str, str]:
        return {" ".join(f"{{{{{label}}}}}" for label in labels.split(", ")): per_minute(metric, labels, where)}

    estimated = f"{in_range('estimated_tokens_total')} / ({in_range('tokens_total')} > 0)"
    baseline = {"{{service}} {{task_type}}": now("min", "baseline_runs", "service, task_type")}
    panels = [
        tile("Detectors", "Processes that report metrics.", "short", now("count", "build_info", where=JOB)),
        tile(
            "Baselines ready", "The rest have only the cap.", "percentunit", now("avg", "baseline_ready"), empty="none"
        ),
        tile(
            "Tokens estimated", "Their share of all tokens in the time range.", "percentunit", estimated, red_from=0.2
        ),
        tile("Spans dropped", "In the time range.", "short", in_range("dropped_total", JOB), red_from=1),
        graph("Steps a minute", "What the detectors read.", "short", {"{{kind}}": per_minute("steps_total", "kind")}),
        graph(
            "Blind spots a minute",
            "Steps that lacked what a signal needs.",
            "short",
            by("blind_spots_total", "service, reason", SERVICE),
        ),
        graph(
            "Losses a minute", "Raise a limit.", "short", by("dropped_total", "reason") | by("evictions_total", "kind")
        ),
        graph("Errors a minute", "Each kind is logged once.", "short", by("errors_total", "component")),
        graph(
            "Export failures a minute",
            "Events not delivered.",
            "short",
            by("export_failures_total", "exporter, reason"),
        ),
        graph(
            "Queued spans",
            "Waiting to be judged.",
            "short",
            {"{{instance}}": now("max", "queued_spans", "instance", JOB)},
        ),
        graph("Baseline warm-up", "Runs behind each median. It needs 20 by default.", "short", baseline),
        graph(
            "OTLP requests a minute",
            "For spinwatch serve.",
            "short",
            by("receiver_requests_total", "transport, outcome"),
        ),
    ]
    return board("health", "Detector health", "Whether Spinwatch can see, and keep up.", panels)


def files() -> dict[Path, str]:
    boards = (json.loads(JSONEncoder().encode(make())) for make in (fleet, task, health))
    folder = Path(__file__).parent / "dashboards"
    return {folder / f"{each['uid']}.json": json.dumps(each, indent=1, sort_keys=True) + "\n" for each in boards}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
