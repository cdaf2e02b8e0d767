"""Delivery reports come in their recorded order, and not before their recorded place."""

from kreplay.tap.core import wire
from kreplay.tap.core.recorded import Delivery
from kreplay.tap.replay.deliveries import Deliveries


def with_reports(*places):
    """Each place is a ticket, and the number of outputs before its report."""
    deliveries, given = Deliveries(lambda: iter(())), []
    deliveries.begin()
    for ticket, outputs_before in places:
        deliveries.add(outputs_before, Delivery(wire.DELIVERY, ticket, 0, ticket, (1, 0), None))
    return deliveries, given


def test_the_order_is_the_recordings_and_not_the_tickets():
    deliveries, given = with_reports((3, 0), (9, 0), (1, 0), (4, 0), (2, 1))
    for ticket in (1, 2, 3, 4):
        deliveries.expect("other" if ticket == 4 else "producer", ticket, lambda report: given.append(report.ticket))
    assert (deliveries.serve("producer", blocking=False), given) == (2, [3, 1])
    deliveries.outputs_made = 1
    assert (deliveries.serve("producer", blocking=False), given) == (1, [3, 1, 2])


def test_a_callback_that_polls_gets_the_next_reports_and_none_comes_twice():
    deliveries, given = with_reports((1, 0), (2, 0), (3, 0))

    def poll_again(report):
        given.append(report.ticket)
        deliveries.serve("producer", blocking=False)

    for ticket in (1, 2, 3):
        deliveries.expect("producer", ticket, poll_again)
    assert (deliveries.serve("producer", blocking=False), given) == (1, [1, 2, 3])
