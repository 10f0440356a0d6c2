"""Where the receiver agrees to listen. No port is opened."""

import os
import re

import pytest

from spinwatch.errors import UserError
from spinwatch.receiver.server import refuse_open_ports
from spinwatch.settings import Settings
from tests.support.judging import ROOT

PORTS = [("server", "otlp_http"), ("server", "otlp_grpc"), ("prometheus", "address")]


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "192.0.2.7", "localhost.example.org", "127.example.org", "[::10]"])
@pytest.mark.parametrize(
    ("table", "key"), [("server", "otlp_http"), ("server", "otlp_grpc"), ("prometheus", "address")]
)
def test_any_port_beyond_loopback_is_refused_without_the_senders_token(host, table, key):
    with pytest.raises(UserError, match="SPINWATCH_SERVER_TOKEN"):
        refuse_open_ports(Settings(view={"token": "people"}, **{table: {key: f"{host}:1"}}).checked())


@pytest.mark.parametrize("address", ["127.0.0.2:1", "localhost:1", "[::1]:1", ":1", "off"])
def test_loopback_needs_no_token(address):
    assert refuse_open_ports(Settings(server={"otlp_http": address}).checked()) is None


@pytest.mark.parametrize("choice", [{"token": "agents"}, {"allow_anonymous": True}])
def test_the_container_image_starts_only_with_a_token_or_an_explicit_choice(choice, monkeypatch):
    variables = dict(re.findall(r"^ +(SPINWATCH_\w+)=(\S+)", (ROOT / "Dockerfile").read_text(), re.M))
    monkeypatch.setattr(os, "environ", os.environ | variables)
    with pytest.raises(UserError, match="SPINWATCH_SERVER_ALLOW_ANONYMOUS"):
        refuse_open_ports(Settings.load())
    refuse_open_ports(Settings.load(server=choice))
