from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spinwatch import Settings
from spinwatch.engine.baselines import Baselines
from spinwatch.runtime.baseline_sync import exchange_for
from tests.support.programs import free_address, program, running
from tests.support.stores import Place

KEY = ("shop", "support")


@given(st.lists(st.integers(1, 10**9), min_size=1, max_size=30), st.integers(0, 30))
def test_merged_sketches_of_recent_runs_give_the_median_to_one_per_cent(costs, split):
    first, second = Baselines(1), Baselines(1)
    for number, cost in enumerate(costs):
        (first if number < split else second).learn(KEY, cost, 1)
    second.adopt(first.take_unshared())
    assert second.get(KEY).usual.median == pytest.approx(sorted(costs)[(len(costs) - 1) // 2], rel=0.011)


def exchange_in(place, size=10):
    return exchange_for(Settings(**place.settings, limits={"max_baselines": size}).checked())


def test_processes_add_to_one_store(place):
    exchange_in(place)({KEY: {300: 2.0}})
    assert exchange_in(place)({KEY: {300: 1.0}}) == exchange_in(place)({}) == {KEY: {300: 3.0}}


@pytest.mark.parametrize("damage", [b"", b'{"version": 1, "baselines": [{', b"\xff\x00", b'{"version": 1}'])
def test_an_earlier_releases_damaged_file_is_left_with_a_warning(tmp_path, caplog, damage):
    (tmp_path / "baselines.json").write_bytes(damage)
    assert exchange_in(Place(tmp_path))({KEY: {300: 1.0}}) == {KEY: {300: 1.0}}
    assert (tmp_path / "baselines.json").read_bytes() == damage
    assert "is damaged" in caplog.text


def in_memory(folder):
    held = Baselines(20)

    def exchange(learned):
        for key, buckets in learned.items():
            held.learn(key, 1_000, sum(buckets.values()))
        return {key: sketch.buckets for key, sketch in held.items()}

    yield exchange


def in_a_file(folder):
    yield exchange_in(Place(folder), 20)


def in_redis(folder):
    from spinwatch.storage.redis_store import RedisStore

    address = free_address()
    options = "--bind", "127.0.0.1", "--port", address.rpartition(":")[2], "--save", "", "--dir", folder
    with running(program("valkey-server", "redis-server"), *options, address=address):
        yield RedisStore(f"redis://{address}", 20).exchange


@pytest.mark.parametrize("store", [in_memory, in_a_file, pytest.param(in_redis, marks=pytest.mark.integration)])
def test_a_noisy_service_crowds_out_no_task_type_old_or_new(store, tmp_path):
    with contextmanager(store)(tmp_path) as exchange:
        exchange({("quiet", "rare"): {300: 1.0}, ("noisy", "established"): {300: 50.0}})
        for round_ in range(30):
            tickets = {("noisy", f"ticket {round_}.{number}"): {300: 1.0} for number in range(5)}
            newcomers = {("noisy", "new"): {300: 1.0}, ("late", "new"): {300: 1.0}} if round_ >= 10 else {}
            shared = exchange(tickets | newcomers)
    runs = {key: sum(buckets.values()) for key, buckets in shared.items() if "ticket" not in key[1]}
    assert runs == {("quiet", "rare"): 1, ("noisy", "established"): 50, ("noisy", "new"): 20, ("late", "new"): 20}
    assert len(shared) <= 20
