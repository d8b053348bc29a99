"""Which errors only follow from another failure."""

import logging

import pytest

from distlogcfg._common.tracebacks import CHAINED, HEADER
from distlogcfg._records.follow_ons import FollowOn, read_error

LOST = "RuntimeError: [gloo/transport/tcp/pair.cc:553] Connection closed by peer [127.0.0.1]:{}"


def chain(*exceptions):
    parts = (
        f'{HEADER}:\n  File "a.py", line 1, in f\n    raise Timeout\n{exception}' for exception in exceptions
    )
    return f"\n\n{CHAINED[0]}, another exception occurred:\n\n".join(parts)


@pytest.mark.parametrize(
    ("exceptions", "follow_on"),
    [
        ([LOST], FollowOn.LOST_PEER),
        (["torch.distributed.DistNetworkError: Connection reset by peer"], FollowOn.LOST_PEER),
        ([LOST, "KeyboardInterrupt"], FollowOn.INTERRUPT),
        (["ConnectionResetError: [Errno 104] Connection reset by peer"], None),
        (["OSError: sftp: Connection closed by remote peer"], None),
        (["ValueError: bad shard", LOST], None),
        ([LOST, "KeyError: 'in the clean-up'"], None),
        (["ValueError: bad shard", "KeyboardInterrupt"], None),
    ],
)
def test_an_error_is_a_follow_on_only_if_all_of_its_chain_are(exceptions, follow_on):
    record = logging.makeLogRecord({"name": "app", "levelno": logging.ERROR, "exc_text": chain(*exceptions)})
    assert read_error(record)[1] is follow_on
