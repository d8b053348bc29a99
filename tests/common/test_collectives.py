"""Process groups as plain data."""

import pytest

from distlogcfg._common.collectives import decode_members, encode_members


@pytest.mark.parametrize("ranks", [[0], [3, 1], [0, 8, 16], [4, 2, 0], [0, 1, 5], list(range(16384))])
def test_members_come_back_as_they_were(ranks):
    assert list(decode_members(text := encode_members(ranks))) == ranks and len(text) < 20
