"""Uses two servers that share their keys as programs use Redis. Its arguments are their URLs, and a prefix for keys."""

import sys
from datetime import timedelta

import redis
from redis.exceptions import LockNotOwnedError


def exercise(client: redis.Redis, key: str) -> None:
    assert client.ping()
    assert client.info()["maxmemory_policy"] == "noeviction"
    assert client.client_getname() in ("worker", b"worker")
    assert client.set(key, 1, nx=True, ex=timedelta(days=7)) is True
    assert client.set(key, 2, nx=True, ex=60) is None
    assert client.set(key, 3, nx=True, get=True) == b"1"
    assert client.mget(key, "absent") == [b"1", None]
    assert client.expire(key, 60, gt=True) is False
    assert client.persist(key) is True and client.ttl(key) == -1
    for transaction in (True, False):
        with client.pipeline(transaction=transaction) as pipe:
            for i in range(2000):
                pipe.set(f"{key}:{transaction}:{i // 2}", 1, nx=True, px=600_000)
            assert pipe.execute() == [True, None] * 1000
    assert client.delete(key, "absent") == 1


def lock(one: redis.Redis, other: redis.Redis, name: str) -> None:
    """Takes a lock through one client, while another tries for it."""
    held, rival = one.lock(name, timeout=600), other.lock(name, timeout=600)
    assert held.acquire(blocking=False)
    assert held.owned() and not rival.acquire(blocking=False)
    assert held.extend(3000)
    assert int(str(other.ttl(name))) > 3000
    assert held.reacquire()
    assert int(str(other.ttl(name))) <= 600
    one.script_flush()  # as a restart does
    held.release()
    assert rival.acquire(blocking=False)
    held.local.token = b"stale"
    try:
        held.release()
    except LockNotOwnedError:
        assert rival.owned()
    else:
        raise AssertionError("a lock was released by another than its owner")
    rival.release()
    assert not rival.locked()


if __name__ == "__main__":
    url, other_url, prefix = sys.argv[1:]
    exercise(redis.Redis.from_url(url, client_name="worker"), prefix + "default")
    exercise(redis.Redis.from_url(url, client_name="worker", protocol=2, db=1), prefix + "two")
    lock(redis.Redis.from_url(url), redis.Redis.from_url(other_url, protocol=2), prefix + "lock")
