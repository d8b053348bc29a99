"""What a dying process writes over several lines: a traceback, a C++ abort, or faulthandler's stack dump."""

import re

from ..parsed_record import Kind, Record, make_record
from ..tracebacks import CHAINED, EXCEPTION_LINE, FRAME, HEADER, exception_from_text, is_last_line, summary_of

CUT_OFF = "a traceback that is cut off before its exception"
_MAX_LINES = 5000
_RULE = re.compile(r"={20}|\*{20}")
_INTRODUCTIONS = {
    "ignored": re.compile(
        r"Exception ignored|--- Logging error ---|Error in (?:atexit|sys.excepthook)|Task exception was"
    ),
    "thread": re.compile(r"Exception in thread "),
    "child": re.compile(r"Process [\w:-]+:$"),
    "uncaught": re.compile(r"Error executing job with overrides"),  # Hydra, which trims the traceback
}
"""The line before a traceback can say what became of the exception."""
_MESSAGE_GOES_ON = re.compile(
    r"nccl[A-Z]\w+:|Last error:|CUDA kernel errors|For debugging consider|Compile with `TORCH"
    r"|Search for `cuda"
    r"|\t"
    r"|-- Process \d|Exception raised from|frame #\d|<omitting|\"\"\""
)
_ODD_NAME = re.compile(r"(?:\w+\.)*[A-Z]\w+(?:: |:?$)|(?:\w+\.)+\w+: ")
_TABLE = ("Failures:", "Root Cause (first observed failure):")
_BOX = "│╭╰"


class Traceback:
    """Collects a traceback.

    It may lack its first lines, and several processes may write theirs into each other.
    """

    def __init__(self, line: str, is_torchs_hook: bool, before: str, is_mid_line: bool = False) -> None:
        """`before` is the same writer's line before.

        `is_mid_line` says that the traceback began in the middle of that line.
        """
        introduction = next(
            (name for name, pattern in _INTRODUCTIONS.items() if pattern.search(before)), None
        )
        self._is_mid_line = is_mid_line or line.partition(HEADER)[0].endswith(": ")
        self._lines: list[str] = []
        self._is_marked = is_torchs_hook
        self._is_only_a_stack = f'{HEADER}:  File "' in line
        """Whether a library, such as NumPy, only printed where it stands.

        Unlike Python, it does not end the header's line.
        """
        self._fate = introduction or ("uncaught" if is_torchs_hook else None)
        self._rules_due = int(line.startswith(_TABLE))
        self._junk = self._others = 0
        """How many foreign lines it has taken in, and how many tracebacks other processes began inside this
        one."""
        self.is_complete = False
        self.take(line)

    def take(self, line: str) -> bool:
        """Adds the line if it belongs here."""
        if len(self._lines) >= _MAX_LINES:
            return False
        if self._rules_due:
            if _RULE.match(line):
                self._rules_due -= 1
            self.is_complete = not self._rules_due
        elif line.startswith((*CHAINED, f"Original {HEADER}")):
            self.is_complete = False
        elif HEADER in line and not line.startswith("    "):
            if self.is_complete and not self._lines[-1].startswith(("-- Process", '"""')):
                return False
            is_expected = not self._lines or self._lines[-1].startswith(CHAINED)
            self._others += line.count(HEADER) - (1 if is_expected else 0)
            self.is_complete = False
        elif self.is_complete:
            return self._take_after_end(line)
        else:
            return self._take_inside(line)
        self._lines.append(line)
        return True

    def _take_after_end(self, line: str) -> bool:
        if line.startswith("Set the environment variable HYDRA_FULL_ERROR"):
            self._fate = "uncaught"
            return False
        is_anothers = self._fate == "ignored" and self._others > 0
        if is_anothers and EXCEPTION_LINE.match(line):
            self._others -= 1
        elif line.startswith("  ") and "ray::" in self._lines[-1]:
            self.is_complete = False
        elif not (self._is_marked or _goes_on(self._lines, line) or (is_anothers and line.startswith("  "))):
            return False
        self._lines.append(line)
        return True

    def _take_inside(self, line: str) -> bool:
        if (
            EXCEPTION_LINE.match(line)
            or (line.startswith(" ") and is_last_line(line))
            or self._is_odd_name(line)
        ):
            # torchrun's table of its ranks follows, between two rules.
            self._rules_due = 2 if line.rstrip().endswith("ChildFailedError:") else 0
            self.is_complete = not self._rules_due
        elif line.startswith("^C") or (self._is_only_a_stack and not line.startswith(" ")):
            return False
        elif not line.startswith((" ", *_BOX)):
            self._junk += 1
            if glued := EXCEPTION_LINE.search(line):
                line, self.is_complete = line[glued.start() :], True
            elif self._junk > 20 or (self._junk > 2 and HEADER not in self._lines[0]):
                return False
        self._lines.append(line)
        return True

    def _is_odd_name(self, line: str) -> bool:
        """Whether the line is an exception whose name does not end in `Error`.

        After a frame, any capitalised name will do.
        """
        is_after_frame = bool(self._lines) and self._lines[-1].startswith(("  ", "╰"))
        return is_after_frame and not self._is_only_a_stack and bool(_ODD_NAME.match(line))

    def record(self) -> Record:
        text = "\n".join(self._lines)
        if self._lines[0].startswith(_TABLE):
            return make_record("torchrun", "ERROR", "its table of failed ranks", Kind.LAUNCHER, stack=text)
        if not (self.is_complete or self._rules_due) and (self._is_only_a_stack or HEADER not in text):
            return make_record("text", None, text, Kind.FRAME)  # a warning's stack, or a stray piece
        exception = exception_from_text(text)
        if exception["type"] is None:
            exception["message"] = CUT_OFF
        record = make_record("traceback", "ERROR", summary_of(exception), Kind.TRACEBACK, exception=exception)
        fate = "caught" if self._is_only_a_stack else self._fate or _fate_of(text)
        is_announced = fate == "caught" and self._is_mid_line
        record["distlog"] = {**record["distlog"], "fate": "announced" if is_announced else fate}
        return record


def _append(lines: list[str], line: str) -> bool:
    """Returns whether there was room for it."""
    if has_room := len(lines) < _MAX_LINES:
        lines.append(line)
    return has_room


def _goes_on(lines: list[str], line: str) -> bool:
    return bool(_MESSAGE_GOES_ON.match(line)) or lines[-1].rstrip().endswith(":")


def _fate_of(text: str) -> str:
    """What became of a traceback's exception.

    It was uncaught if the traceback starts at the script's top level.
    """
    if HEADER not in text:
        return "unknown"
    tops = [next(iter(FRAME.findall(part)), None) for part in text.split(HEADER)[1:]]
    for file, _, function in filter(None, tops):
        is_library = "-packages/" in file and not file.endswith(("__main__.py", "launch.py", "run.py"))
        if function in ("_run_module_as_main", "_run_code") or (function == "<module>" and not is_library):
            return "uncaught"
    if "in <module>" in text and (
        text.startswith(HEADER * 2) or f"{HEADER}:\n{HEADER}" in text or "│" in text
    ):
        return "uncaught"  # interleaved, or drawn by rich
    functions = [top[2] for top in tops if top]
    return "child" if {"_bootstrap", "_wrap"} & set(functions) else "caught" if functions else "unknown"


class Abort:
    """Collects what C++ prints for an exception that nobody caught."""

    is_complete = False

    def __init__(self, line: str) -> None:
        self._lines: list[str] = []
        self._what = ""
        self.add(line)

    def take(self, line: str) -> bool:
        """Adds the line if it belongs here.

        Processes that abort at once write their first lines into each other.
        """
        awaits_what = not self._what and "without an active" not in self._lines[0]
        is_piece = "what():" in line or line.startswith(
            ("terminate called after", "terminate called rec", "'")
        )
        return ((awaits_what and is_piece) or _goes_on(self._lines, line)) and self.add(line)

    def add(self, line: str) -> bool:
        """Adds a line that is known to belong here."""
        if not self._what and ("what():" in line or (self._lines and "what():" in self._lines[-1])):
            self._what = line.rpartition("what():")[2].strip()
        return _append(self._lines, line)

    def record(self) -> Record:
        return make_record(
            "abort", "CRITICAL", self._what or self._lines[0], Kind.ABORT, stack="\n".join(self._lines)
        )


class Continued:
    """Collects a line of c10's, with the rest of its message and the frames that may follow it."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._lines: list[str] = []

    def take(self, line: str) -> bool:
        return _goes_on(self._lines or [""], line) and self.add(line)

    def add(self, line: str) -> bool:
        return _append(self._lines, line)

    def record(self) -> Record:
        return {**self._record, "stack": "\n".join(self._lines) or None}


_FATAL = "Fatal Python error: "
_THREAD = "(most recent call first):"


class StackDump:
    is_complete = False

    def __init__(self, line: str) -> None:
        self._lines = [line]

    def take(self, line: str) -> bool:
        starts_thread = line.endswith(_THREAD) and (not line.startswith("Stack") or len(self._lines) == 1)
        continues = line.startswith(
            ("  File ", "  ...", "  <", "  Garbage", "  Binary", "Extension modules", "Python runtime")
        )
        belongs = (starts_thread or continues) and len(self._lines) < _MAX_LINES
        if belongs:
            self._lines.append(line)
        return belongs

    def record(self) -> Record:
        is_fatal = self._lines[0].startswith(_FATAL)
        level, message = ("CRITICAL", self._lines[0]) if is_fatal else ("WARNING", "stack dump")
        stacks = self._lines[1:] if is_fatal else self._lines
        return make_record("stack", level, message, Kind.STACK, stack="\n".join(stacks))


_OPENS = re.compile(
    r"(?P<abort>terminate called (?:after|without)| +what\(\):)"
    rf"|(?P<stack>{_FATAL}|(?:Stack|Thread 0x.*|Current thread 0x.*) \(most recent call first)"
    rf'|(?P<traceback>  File ".*", line \d|{"|".join(map(re.escape, _TABLE))}$'
    rf"|(?!Error: ){EXCEPTION_LINE.pattern})"
)


def open_crash(line: str, is_torchs_hook: bool, before: str) -> Traceback | Abort | StackDump | None:
    """Begins the traceback, abort or stack dump that this line opens, if any.

    `before` is the same writer's line before.
    """
    match = _OPENS.match(line)
    what = match.lastgroup if match else "traceback" if HEADER in line and "\\n" not in line else None
    if what == "traceback":
        return Traceback(line, is_torchs_hook, before)
    return Abort(line) if what == "abort" else StackDump(line) if what else None
