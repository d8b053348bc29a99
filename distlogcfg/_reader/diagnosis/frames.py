"""The frames of a record's traceback or stack dump."""

import re

from ..._common.parsed_record import Record, detail
from ..._common.stack_frames import Frame
from ..._common.tracebacks import FRAME, HEADER


def frames(record: Record) -> list[Frame]:
    """Innermost first. Of several threads, the current one or else the main."""
    text = detail(record)
    if "(most recent call first):" not in text or HEADER in text:
        return FRAME.findall(text.rpartition(HEADER)[2])[::-1]
    threads = [
        thread for thread in re.split(r"(?m)^(?=\S.*most recent call first)", text) if FRAME.search(thread)
    ]
    return (
        FRAME.findall(next((thread for thread in threads if thread.startswith("Current")), threads[-1]))
        if threads
        else []
    )
