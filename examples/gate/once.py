"""Does a piece of work once, under a lease that is renewed while it runs.

    nodup serve --state ./gate --resp 127.0.0.1:6380 &
    python once.py redis://127.0.0.1:6380 order-1
"""

import sys
import threading
import time
import uuid
from collections.abc import Callable
from typing import Any

import redis


class LeaseLost(Exception):
    """The lease lapsed and another worker took the key, so the work may be done twice."""


def once(client: redis.Redis, key: str, work: Callable[[], bytes], lease_ms: int = 30_000) -> bytes:
    """Returns the result of work, or that of whoever did it first."""
    send: Callable[..., Any] = client.execute_command
    owner = uuid.uuid4().hex  # By it, a claim that the client sends again finds its own lease.
    while True:
        outcome, value = send("NODUP.CLAIM", key, "OWNER", owner, "PX", lease_ms)
        if outcome == b"completed":
            return bytes(value)
        if outcome == b"acquired":
            break
        time.sleep(min(value, 100) / 1000)  # Pending: the holder may finish, or fail.
    token, ended = value, threading.Event()

    def renew() -> None:
        while not ended.wait(lease_ms / 3000):
            try:
                send("NODUP.RENEW", key, token, "PX", lease_ms)
            except redis.RedisError:
                pass  # There are two more chances before the lease lapses.

    threading.Thread(target=renew, daemon=True).start()
    try:
        result = work()
    except OSError:
        raise  # After a timeout or a broken connection the work may be going on, so a retry must wait for the lease.
    except Exception:
        send("NODUP.RELEASE", key, token)
        raise
    finally:
        ended.set()
    if send("NODUP.COMPLETE", key, token, "RESULT", result)[0] != b"completed":
        raise LeaseLost(key)
    return result


def main(url: str, key: str) -> None:
    def work() -> bytes:
        print("working on", key)
        return b"done"

    print(once(redis.Redis.from_url(url), key, work).decode())


if __name__ == "__main__":
    main(*sys.argv[1:])
