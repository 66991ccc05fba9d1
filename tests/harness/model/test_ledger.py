"""Where each message stands, for any order of events."""

import pytest
from hypothesis import given

from ackcheck.harness.model.history import Event
from ackcheck.harness.model.ledger import Ledger, Status, mentions
from ackcheck.harness.model.steps import Kind, Marker
from tests.histories import histories, history

TAKEN = ["0 enqueue m1", "1 deliver m1 1"]


@pytest.mark.parametrize(
    ("then", "status", "holder"),
    [
        ([], Status.LEASED, 1),
        (["2 ack m1 1"], Status.ACKED, None),
        (["2 ack! m1 1"], Status.LEASED, 1),
        (["2 nack m1 1"], Status.WAITING, None),
        (["2 reject m1 1"], Status.REJECTED, None),
        (["2 exit - 1"], Status.WAITING, None),
        (["2 lease-lost m1 1"], Status.WAITING, None),
        (["2 deliver m1 2", "3 lease-lost m1 1"], Status.LEASED, 2),
        (["2 ack m1 1", "3 deliver m1 2"], Status.LEASED, 2),
        (["2 dead-letter m1", "3 ack m1 1"], Status.DEAD, None),
        (["2 exit - 2", "3 deliver m1 2"], Status.WAITING, None),
    ],
)
def test_the_broker_has_the_last_word(then, status, holder):
    entry = Ledger.of(history(*TAKEN, *then)).entries["m1"]
    assert (entry.status, entry.holder) == (status, holder)


def test_a_worker_that_lost_its_lease_has_the_message_until_it_answers():
    lost = [*TAKEN, "2 lease-lost m1 1", "3 deliver m1 2"]
    assert Ledger.of(history(*lost)).in_hand("m1", 1)
    assert not Ledger.of(history(*lost, "4 ack! m1 1")).in_hand("m1", 1)


def test_a_message_that_was_left_keeps_its_lease_and_gets_no_later_steps():
    left = Event(Kind.NOTE, 1, ("m1",), marker=Marker.LEFT_UNANSWERED)
    ledger = Ledger.of([*history(*TAKEN), left, *history("2 enqueue m2", "3 deliver m2 1")])
    assert (ledger.entries["m1"].status, ledger.entries["m1"].holder) == (Status.LEASED, 1)
    assert [ledger.attribute(1, text) for text in ("o-1", "anything")] == ["m2", "m2"]


def test_a_retry_by_republishing_counts_as_a_delivery_of_the_first_message():
    ledger = Ledger.of(history(*TAKEN, "2 enqueue m1.1 1", "2 ack m1", "3 deliver m1.1"))
    assert (ledger.most_delivered.root, ledger.most_delivered.deliveries) == ("m1", 2)


@pytest.mark.parametrize(("work", "deliveries"), [([], 2), (["1 call m1"], 3)])
def test_a_lease_that_was_only_waited_through_is_no_attempt_once_a_retry_follows(work, deliveries):
    again = ["2 lease-lost m1", "3 deliver m1", "4 enqueue m1.1 1", "4 ack m1", "5 deliver m1.1"]
    ledger = Ledger.of(history(*TAKEN, *work, *again))
    assert ledger.entries["m1.1"].deliveries == deliveries
    assert ("m1.1" in ledger.after_a_wait) == (not work)


def test_a_step_belongs_to_the_message_that_it_names_or_to_the_only_one():
    assert Ledger.of(history(*TAKEN)).attribute(1, "anything") == "m1"
    both = Ledger.of(history(*TAKEN, "1 enqueue m2", "2 deliver m2 1"))
    assert [both.attribute(1, text) for text in ("o-2", "o-1", "o-12")] == ["m2", "m1", None]
    assert not mentions("o-12", "o-1")


@given(histories)
def test_its_indexes_agree_with_its_entries(events):
    ledger = Ledger.of(events)
    entries = ledger.entries.values()
    assert set(ledger.unsettled) == {entry.label for entry in entries if not entry.settled}
    assert ledger.returned == {
        e.label for e in entries if e.status is Status.WAITING and e.attempts
    }
    for entry in entries:
        assert (entry.holder is not None) == (entry.status is Status.LEASED)
        assert entry.attempts == sum(
            e.kind == "deliver" and entry.label in e.messages for e in events
        )


@given(histories)
def test_a_worker_that_has_exited_has_nothing(events):
    ledger, gone = Ledger.of(events), {event.worker for event in events if event.kind == "exit"}
    assert not gone & {entry.holder for entry in ledger.entries.values()}
    assert not any(ledger.unanswered.get(worker) for worker in gone)
