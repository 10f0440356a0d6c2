"""Every setting, with its one default and the reason for it. Each module holds the tables of one topic."""

from spinwatch.settings.content import Content
from spinwatch.settings.exporters import Jsonl, Otlp, Prometheus, Webhook
from spinwatch.settings.gate import Evaluator, EvaluatorType, Gate
from spinwatch.settings.limits import Limits
from spinwatch.settings.oncall import Guarding, Price, View
from spinwatch.settings.receiver import Server
from spinwatch.settings.root import Settings
from spinwatch.settings.signals import Cost, Repetition, Tool, Verifier
from spinwatch.settings.storage import Baselines, History
from spinwatch.settings.values import split_address

__all__ = [
    "Baselines",
    "Content",
    "Cost",
    "Evaluator",
    "EvaluatorType",
    "Gate",
    "Guarding",
    "History",
    "Jsonl",
    "Limits",
    "Otlp",
    "Price",
    "Prometheus",
    "Repetition",
    "Server",
    "Settings",
    "Tool",
    "Verifier",
    "View",
    "Webhook",
    "split_address",
]
