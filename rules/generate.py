"""Write the Kubernetes form of the rules. Run with `make generated`."""

import textwrap
from pathlib import Path

FOLDER = Path(__file__).parent
HEAD = """\
# Generated from spinwatch.rules.yml. Add the labels that your Prometheus' ruleSelector asks for.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: spinwatch
  labels:
    app.kubernetes.io/name: spinwatch
spec:
"""


def files() -> dict[Path, str]:
    rules = (FOLDER / "spinwatch.rules.yml").read_text(encoding="utf-8")
    return {FOLDER / "prometheusrule.yml": HEAD + textwrap.indent(rules, "  ")}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
