"""The table of line formats."""

import pytest

from distlogcfg._common.line_formats.table import FORMATS, parse_line


@pytest.mark.parametrize("entry", FORMATS, ids=lambda entry: entry.sample[:20])
def test_each_line_format_is_the_first_to_read_its_sample(entry):
    record = parse_line(entry.sample, None)
    assert record["logger"] == entry.logger and record == parse_line(entry.sample, None, [entry])
