"""Baselines shared between machines through Valkey or Redis. Needs the `server` extra."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import msgspec
import redis

from spinwatch.engine.baselines import Buckets, Key, StoredBuckets, merged, surplus

HASH = "spinwatch:baselines:v1"
# A hash has no order, so a sorted set beside it says which baselines learned a run last.
ORDER = f"{HASH}:order"
_TIMEOUT_SECONDS = 2


class RedisStore:
    """One hash: each field is a key as JSON, and its value that key's buckets as JSON."""

    def __init__(self, url: str, size: int) -> None:
        self._size = size
        self._client = redis.Redis.from_url(
            url, socket_timeout=_TIMEOUT_SECONDS, socket_connect_timeout=_TIMEOUT_SECONDS, retry=None
        )

    def exchange(self, learned: Mapping[Key, Buckets]) -> Mapping[Key, Buckets]:
        def update(pipe: Any) -> dict[Key, Buckets]:
            shared = dict(filter(None, map(_decoded, pipe.hgetall(HASH).items())))
            turns = dict(pipe.zrange(ORDER, 0, -1, withscores=True)) if learned else {}
            turn = max(turns.values(), default=0) + 1
            shared = dict(sorted(shared.items(), key=lambda item: turns.get(_field(item[0]), 0)))
            pipe.multi()
            for key, buckets in learned.items():
                shared[key] = merged(shared.pop(key, {}), buckets)
                pipe.hset(HASH, _field(key), msgspec.json.encode(shared[key]))
                pipe.zadd(ORDER, {_field(key): turn})
            for key in surplus(shared.items(), keep=self._size) if learned else ():
                del shared[key]
                pipe.hdel(HASH, _field(key))
                pipe.zrem(ORDER, _field(key))
            return shared

        # The transaction starts again if another receiver wrote in between.
        client: Any = self._client
        return dict(client.transaction(update, HASH, value_from_callable=True))


def _field(key: Key) -> bytes:
    return msgspec.json.encode(key)


def _decoded(field: tuple[bytes, bytes]) -> tuple[Key, Buckets] | None:
    try:
        return msgspec.json.decode(field[0], type=Key), msgspec.json.decode(field[1], type=StoredBuckets)
    except ValueError:
        return None
