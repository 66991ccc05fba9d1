"""The same actor, safe to run twice, with its retries confirmed by the broker."""

import os
import sqlite3
from contextlib import closing

import dramatiq
import requests
from dramatiq.brokers.rabbitmq import RabbitmqBroker

dramatiq.set_broker(RabbitmqBroker(url=os.environ["BROKER_URL"], confirm_delivery=True))


@dramatiq.actor(min_backoff=200, throws=(TypeError,))
def charge(order_id, amount):
    order = {"order_id": order_id, "amount": amount}
    url, key = os.environ["PAYMENTS_URL"] + "/charges", {"Idempotency-Key": f"charge-{order_id}"}
    requests.post(url, json=order, headers=key).raise_for_status()
    with closing(sqlite3.connect(os.environ["DATABASE_PATH"])) as db, db:
        db.execute("insert or replace into orders values (:order_id, 'paid', :amount)", order)
