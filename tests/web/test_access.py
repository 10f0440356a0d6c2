"""Who may read and who may act. Every request goes to the test's own server on loopback."""

import itertools
import json
import socket
import time
from urllib.parse import urlencode

import pytest

from tests.support.live_view import BOTH_TOKENS, PAGE, PORTS, SENDERS_TOKEN, TOKEN, id_of, in_process
from tests.support.programs import until
from tests.support.traces import loop


@pytest.fixture(scope="module", params=PORTS)
def served(request, tmp_path_factory):
    view = {"token": TOKEN, "url": "https://oncall.example/spinwatch", "hosts": ["*.agents.example"]}
    with request.param(tmp_path_factory.mktemp("access"), server={"token": SENDERS_TOKEN}, view=view) as started:
        trace = loop(20)
        started.play(trace, leave_open=True)
        started.run = id_of(trace)
        yield started


def signed_in(served, token=TOKEN, name="Ana", goal=""):
    form = urlencode({"name": name, "token": token, "next": goal})
    headers = {"Origin": served.url, "Content-Type": "application/x-www-form-urlencoded", **PAGE}
    return served.request("/sign-in", form, headers, anonymous=True)


def cookie(served, **fields):
    return {"Cookie": signed_in(served, **fields)[1]["Set-Cookie"].partition(";")[0]}


def test_every_route_takes_the_token(served):
    run = f"/runs/{served.run}"
    more = ("/overview", "/lessons", "/api/incidents")
    for path in ("/", "/metrics", "/runs", run, "/api/runs", f"/api{run}", "/api/labels", *more):
        tokens = ({}, {"Authorization": "Bearer wrong"}, {"Authorization": f"Bearer {TOKEN}"})
        assert [served.request(path, headers=each, anonymous=True)[0] for each in tokens] == [401, 401, 200], path
    for path in (f"{run}/stop", f"{run}/pass", f"/api{run}/stop", "/api/guards/check"):
        assert served.request(path, "{}", anonymous=True)[0] == 401, path


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://elsewhere.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "elsewhere.example"},
        {"Host": "localhost.elsewhere.example", "Origin": "http://localhost.elsewhere.example"},
        {"Host": ""},
    ],
    ids=str,
)
def test_an_action_from_another_origin_or_under_a_foreign_name_is_refused_despite_the_token(served, headers):
    assert served.act(served.run, "stop", headers)[0] == 403
    form_headers = {"Origin": served.url} | cookie(served) | headers
    assert served.request(f"/runs/{served.run}/stop", "", form_headers, anonymous=True)[0] == 403
    assert not served.json(f"/api/runs/{served.run}")["actions"]


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:1", 200),
        ("[::1]:9464", 200),
        ("OnCall.example", 200),
        ("a.agents.example:80", 200),
        ("x.example", 403),
    ],
)
def test_pages_are_served_under_the_servers_own_names_and_metrics_under_any(served, host, status):
    answer = served.request("/", headers={"Host": host, **PAGE})
    assert (answer[0], "view.hosts" in answer[2]) == (status, status == 403)
    assert [served.request(path, headers={"Host": host})[0] for path in ("/metrics", "/runs")] == [200, 200]


def test_signing_in_gives_a_cookie_without_the_token_and_leads_only_to_our_own_pages(served):
    assert signed_in(served, token="wrong")[0] == 401
    assert signed_in(served, name=" ")[0] == 400
    _, headers, _ = signed_in(served, goal=f"runs/{served.run}")
    assert headers["Location"] == f"./runs/{served.run}"
    assert "HttpOnly" in headers["Set-Cookie"]
    assert TOKEN not in headers["Set-Cookie"]
    for goal in ("//elsewhere.example", "https://elsewhere.example", "?q=\r\nSet-Cookie: a=b"):
        assert signed_in(served, goal=goal)[1]["Location"] == "./"


def test_a_cookie_counts_only_as_it_was_signed_and_acts_only_from_a_page(served):
    own = cookie(served)
    bobs_name = cookie(served, name="Bob")["Cookie"].partition(".")[0]
    renamed = {"Cookie": f"{bobs_name}.{own['Cookie'].partition('.')[2]}"}
    assert [served.request("/", headers=each, anonymous=True)[0] for each in (own, renamed)] == [200, 401]
    assert served.request(f"/runs/{served.run}/stop", "", own, anonymous=True)[0] == 403


def test_a_body_that_is_bad_or_too_long_is_refused(served):
    path = f"/api/runs/{served.run}/acknowledge"
    bodies = ["", "[" * 9_000, '{"by": ""}', f'{{"by": "Ana", "note": "{"x" * 501}"}}', b"\xff"]
    assert {served.request(path, body)[0] for body in bodies} == {400}
    assert served.request(path, "", {"Content-Length": str(10**8)})[0] == 413


@pytest.mark.parametrize(
    ("line", "statuses"),
    [
        (b"HEAD /metrics", {200}),
        (b"GET /?q=&sort=&limit=", {200}),
        (b"GET /?q=%ff", {200}),
        (b"GET /?q=\xff", {200, 400}),
        (b"GET /%ff", {404}),
        (b"GET /runs/", {404}),
        (b"GET /runs/" + b"0" * 32, {404}),
        (b"GET /sign-out", {405}),
        (b"DELETE /runs", {405}),
    ],
)
def test_an_unusual_request_gets_a_plain_answer_on_either_server(served, line, statuses):
    host, port = served.address.split(":")
    headers = f"Host: localhost\r\nAuthorization: Bearer {TOKEN}\r\nCookie: spinwatch=\xff.é; =\r\nConnection: close"
    with socket.create_connection((host, int(port)), timeout=60) as connection:
        connection.sendall(line + f" HTTP/1.1\r\n{headers}\r\n\r\n".encode("latin-1"))
        head, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
    assert int(head.split()[1]) in statuses
    assert bool(body) != line.startswith(b"HEAD")


@pytest.mark.parametrize("port", PORTS)
def test_a_token_beyond_ascii_is_taken_in_either_encoding(port, tmp_path):
    with port(tmp_path, server={"token": "clé"}) as served:
        sent = [f"Bearer {token}".encode(encoding) for token in ("clé", "clè") for encoding in ("utf-8", "latin-1")]
        assert [served.request("/metrics", headers={"Authorization": each})[0] for each in sent] == [200, 200, 401, 401]


def test_a_session_expires(monkeypatch):
    with in_process(**BOTH_TOKENS) as served:
        own = cookie(served)
        next_month = time.time() + 30 * 86_400
        monkeypatch.setattr(time, "time", lambda: next_month)
        assert served.request("/", headers=own, anonymous=True)[0] == 401


def test_behind_a_proxy_the_public_address_is_an_own_origin():
    trace = loop()
    with in_process(view={"token": TOKEN, "url": "https://oncall.example/spinwatch"}) as served:
        served.play(trace)
        assert served.act(id_of(trace), "confirm", {"Origin": "https://oncall.example"})[0] == 200


@pytest.mark.parametrize("port", PORTS)
def test_with_no_token_actions_are_off_and_the_page_says_so(port, tmp_path):
    trace = loop()
    with port(tmp_path) as served:
        served.play(trace, leave_open=True)
        status, answer = served.act(id_of(trace), "stop", {"Authorization": "Bearer "})
        assert (status, "SPINWATCH_VIEW_TOKEN" in answer["error"]) == (403, True)
        assert served.request("/sign-in", headers={"Accept": "text/html"})[0] == 403
        assert signed_in(served, token="")[0] == 403
        page = served.page(f"/runs/{id_of(trace)}")
    assert ("Actions are off" in page, "formaction" in page) == (True, False)


@pytest.mark.parametrize("senders_token", [TOKEN, None])
def test_a_token_for_actions_keeps_senders_from_acting_and_alone_leaves_reading_open(senders_token):
    trace = loop()
    sender = {"Authorization": f"Bearer {TOKEN}"} if senders_token else {}
    with in_process(server={"token": senders_token}, view={"token": "people"}) as served:
        served.play(trace)
        assert served.request("/metrics", headers=sender, anonymous=True)[0] == 200
        assert served.act(id_of(trace), "confirm", sender, anonymous=True)[0] == 401
        assert served.act(id_of(trace), "confirm")[0] == 200


@pytest.mark.parametrize("port", PORTS)
@pytest.mark.parametrize("view", [{}, {"token": TOKEN}])
def test_the_senders_token_serves_a_guard_and_signs_in_to_read_but_neither_acts_nor_reads_content(port, view, tmp_path):
    trace = loop()
    run = id_of(trace)
    with port(tmp_path, server={"token": SENDERS_TOKEN}, view=view, content={"capture": True}) as served:
        served.play(trace, leave_open=True)
        until(lambda: served.json("/api/runs")["looping"])
        sender = {"Authorization": f"Bearer {SENDERS_TOKEN}"}
        for kind in ("stop", "acknowledge", "false_alarm", "confirm", "reopen"):
            assert served.act(run, kind, sender)[0] in (401, 403)
        reader = {"Origin": served.url, **cookie(served, token=SENDERS_TOKEN)}
        assert served.request(f"/runs/{run}/stop", "", reader, anonymous=True)[0] in (401, 403)
        for path, headers in itertools.product(("/runs", f"/runs/{run}", f"/api/runs/{run}"), (sender, reader)):
            status, _, text = served.request(path, headers=headers, anonymous=True)
            assert (status, "refund" in text, "formaction" in text) == (200, False, False)
        assert ("refund" in served.page("/runs")) == bool(view)
        check = json.dumps({"trace_id": run, "span_id": "1" * 16})
        assert served.request("/api/guards/check", check, sender)[0] == 200
