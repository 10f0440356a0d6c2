"""The demo's tools: a shop's help centre and orders in SQLite, and a folder of code with its tests."""

from __future__ import annotations

import json
import sqlite3
import subprocess
import sys
import time
import uuid
from pathlib import Path

ARTICLES = {
    "Returning an item": "Start a return from your order page within 30 days. We refund the way that you paid.",
    "Changing a delivery address": "An address can be changed until the parcel is packed. After that, ask the carrier.",
    "Finding an invoice": "Every invoice is attached to its order confirmation, and listed under Account, Billing.",
    "Using a gift card": "Enter the code at checkout. Any remaining balance stays on the card for two years.",
}
_ITEMS = ("kettle", "desk lamp", "umbrella", "keyboard", "backpack", "teapot", "headphones")
_TESTS = """\
import unittest
from prices import with_discount

class Discount(unittest.TestCase):
    def test_takes_a_percentage_off(self):
        self.assertEqual(with_discount(200, 10), 180)
"""


class Shop:
    """The tools of a shop's support agent."""

    def __init__(self) -> None:
        self._db = sqlite3.connect(":memory:")
        self._db.execute("CREATE TABLE articles (title, body)")
        self._db.execute("CREATE TABLE orders (number, item, price)")
        self._db.execute("CREATE TABLE tickets (summary)")
        self._db.executemany("INSERT INTO articles VALUES (?, ?)", ARTICLES.items())
        orders = ((7000 + n, _ITEMS[n % len(_ITEMS)], 9 + n * 37 % 90) for n in range(400))
        self._db.executemany("INSERT INTO orders VALUES (?, ?, ?)", orders)

    def search_help(self, query: str) -> str:
        started = time.perf_counter()
        words = set(query.lower().split())
        articles = self._db.execute("SELECT title, body FROM articles").fetchall()
        title, body = max(articles, key=lambda row: len(words & set(row[0].lower().split()[-2:])))
        took = round((time.perf_counter() - started) * 1_000, 3)
        return json.dumps({"title": title, "body": body, "took_ms": took, "request_id": str(uuid.uuid4())})

    def open_ticket(self, summary: str) -> str:
        number = self._db.execute("INSERT INTO tickets VALUES (?)", (summary,)).lastrowid
        return f"Ticket {number} is open. The billing team answers within one working day."

    def list_orders(self, page: int) -> str:
        return json.dumps(self._db.execute("SELECT * FROM orders LIMIT 8 OFFSET ?", (8 * (page - 1),)).fetchall())


class Project:
    """The tools of a coding agent, which work on real files in a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        (folder / "test_prices.py").write_text(_TESTS, encoding="utf-8")

    def write_code(self, source: str) -> str:
        (self._folder / "prices.py").write_text(source, encoding="utf-8")
        return "Saved prices.py"

    def run_tests(self) -> str:
        command = [sys.executable, "-B", "-m", "unittest", "-q"]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True, timeout=60)  # noqa: S603
        return done.stderr.replace(str(self._folder), ".").strip()
