"""Keeps torch.compile away from our code, and lets the program's `set_logs()` beat a profile's default."""

from __future__ import annotations

import os
from typing import Any

from .._capture.stock import Function
from .session import Session


def keep_compiler_away(session: Session) -> None:
    """Tells torch.compile to skip this package. After a logging call breaks the graph, torch.compile would go
    on to compile our functions. These modules are private, and the second is the name in older versions.
    Without them, it warns about our code."""
    for name in ("torch._dynamo.trace_rules", "torch._dynamo.skipfiles"):
        session.patches.imports.when_imported(name, lambda skipped: getattr(skipped, "add", id)("distlogcfg"))


def set_logs(session: Session, original: Function, *arguments: Any, **keywords: Any) -> None:
    """Lets the program's call of `set_logs` beat a profile's default. torch ignores the call while TORCH_LOGS
    is set."""
    users, ours = session.state.changed.get("TORCH_LOGS", ["", ""])
    wanted = session.plan.env.get("TORCH_LOGS")
    if wanted and wanted.action == "default" and not users and ours == os.environ.get("TORCH_LOGS"):
        session.environment.leave_to_program("TORCH_LOGS")
    original(*arguments, **keywords)
