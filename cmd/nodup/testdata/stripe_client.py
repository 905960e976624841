"""Makes charges with Stripe's SDK.

Each line of input is a list of calls, which are made at once. Each line of output says how they ended.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import stripe


def charge(call: dict[str, Any]) -> str:
    client = stripe.StripeClient(call["token"], base_addresses={"api": call["url"]}, max_network_retries=call["retries"])
    options: stripe.RequestOptions = {}
    if call["key"]:
        options["idempotency_key"] = call["key"]
    if call["account"]:
        options["stripe_account"] = call["account"]
    try:
        made = client.v1.charges.create({"currency": "usd", "description": call["order"]}, options)
    except stripe.StripeError as error:
        return f"raised {error.http_status} {error.error.code if error.error else None}"
    return f"charged {made.id}"


for line in sys.stdin:
    calls = json.loads(line)
    with ThreadPoolExecutor(len(calls)) as pool:
        print(json.dumps(list(pool.map(charge, calls))), flush=True)
