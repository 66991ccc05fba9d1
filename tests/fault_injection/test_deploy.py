"""A deploy strikes where it was aimed, and nowhere else by luck."""

from ackcheck import load_config
from tests.projects import project
from tests.support import run

THREADED = """
import threading

def work(delivery):
    order = json.loads(delivery.body)
    charge(order)
    time.sleep(0.3)
    connect(Settings("sqs")).ack([delivery])

transport = connect(Settings("sqs"))
while True:
    for delivery in transport.receive(1):
        threading.Thread(target=work, args=[delivery]).start()
"""


def test_the_workers_other_jobs_end_before_the_signal(session, tmp_path):
    config = load_config(project(tmp_path, THREADED, messages=3))
    trials = {str(trial.id): trial for trial in run(session, config, "deploy").trials}
    for trial in trials.values():
        signalled = min(event.at for event in trial.history if event.kind == "signal")
        acked = [e.messages for e in trial.history if e.kind == "ack" and e.at < signalled]
        assert acked == [("m2",)]
    assert trials["sqs/deploy/m1/before-call-payments"].verdict == "pass"
    assert trials["sqs/deploy/m1/after-call-payments"].verdict == "fail"
