"""Every function of other people's that a profile patches.

A test holds this equal to docs/patches.md, which says why.

Each is patched as soon as its module is imported. A target that is missing is skipped, and `doctor` says so.
"""

from __future__ import annotations

import os
from functools import partial
from typing import Any

from .._capture import fast_path, logging_patches, rich_bars, tqdm_bars, warnings
from .._capture.integrations import emit_at_once
from .._capture.stock import Function
from .._identity.torch_state import C10D
from .._sinks.job_console import move_descriptor
from . import children, rank_changes
from .patching import Replacement
from .session import Session

_KILL_ALL = "strategies.launchers.subprocess_script:_ChildProcessObserver._terminate_all"
_WORKERS = "torch.utils.data._utils.signal_handling"


def replacements(session: Session) -> dict[str, Replacement]:
    """The session's patches, by their target, which is written `module:attribute`."""
    emitter, levels, crashes = session.emitter, session.levels, session.crashes
    around, routes = session.patches.around, session.routes
    return {
        "logging:Logger._log": partial(logging_patches.logger_log, routes),
        "logging:Logger.handle": partial(logging_patches.logger_handle, routes),
        "logging:Handler.handle": partial(logging_patches.handler_handle, routes),
        "logging:Handler.handleError": around(logging_patches.handle_error, routes),
        "logging:Logger.isEnabledFor": partial(levels.is_enabled_for, fast_path.has_no_effect),
        "logging:Logger.getEffectiveLevel": around(levels.effective_level),
        "logging:basicConfig": around(session.implicit_handlers.basic_config),
        "os:dup2": around(move_descriptor),
        "logging.config:_handle_existing_loggers": around(levels.disable_existing),
        "logging.handlers:QueueListener.handle": around(logging_patches.listener_handle, routes),
        "loguru._logger:get_frame": around(logging_patches.loguru_frame),
        "loguru._handler:Handler.emit": around(emit_at_once),
        "warnings:showwarning": around(warnings.show, emitter, levels),
        "sys:__stdout__.flush": around(session.prints[1].flush_stream),
        "sys:__stderr__.flush": around(session.prints[2].flush_stream),
        "builtins:input": around(session.prints[1].prompt),
        "sys:excepthook": around(crashes.in_main),
        "threading:excepthook": around(crashes.in_thread),
        "sys:unraisablehook": around(crashes.in_finalizer),
        "sys:exit": around(crashes.sys_exit),
        "_sitebuiltins:Quitter.__call__": around(crashes.sys_exit),
        "signal:raise_signal": around(session.raise_signal),
        "torch.distributed.elastic.multiprocessing.api:PContext.close": around(session.agent.close_ranks),
        f"lightning.fabric.{_KILL_ALL}": around(session.kill_all),
        f"lightning_fabric.{_KILL_ALL}": around(session.kill_all),
        "os:_Environ.__setitem__": around(rank_changes.write_variable, session),
        "os:_Environ.__delitem__": around(rank_changes.write_variable, session),
        "subprocess:Popen.__init__": around(rank_changes.start_program, session),
        f"{C10D}:_new_process_group_helper": around(rank_changes.before_group, session),
        f"{C10D}:_update_default_pg": around(rank_changes.after_group, session),
        "multiprocessing.process:BaseProcess.start": around(children.start, session),
        "multiprocessing.process:BaseProcess._bootstrap": around(children.bootstrap, session),
        "multiprocessing.spawn:get_preparation_data": around(children.preparation_data, session),
        f"{_WORKERS}:_set_worker_signal_handlers": around(session.dumps.before_handlers),
        "torch._logging:set_logs": around(set_logs, session),
        "tqdm.std:tqdm.__init__": around(tqdm_bars.new_tqdm, emitter),
        "tqdm.std:tqdm.display": around(tqdm_bars.display, emitter),
        "tqdm.std:tqdm.close": around(tqdm_bars.close, emitter),
        "rich.progress:Progress.__init__": around(rich_bars.new, emitter),
        "rich.progress:Progress.update": around(rich_bars.change),
        "rich.progress:Progress.advance": around(rich_bars.change),
        "rich.progress:Progress.stop": around(rich_bars.stop),
    }


def install(session: Session) -> None:
    for target, replacement in replacements(session).items():
        session.patches.install(target, replacement)
    keep_compiler_away(session)
    children.watch_forks(session)
    session.patches.imports.on_any_import = session.crashes.note_main_frame


def keep_compiler_away(session: Session) -> None:
    """Tells torch.compile to skip this package, which it would compile after a logging call has broken the
    graph.

    Both modules are private, and the second is the name in older versions. Without them torch warns about our
    code.
    """
    for name in ("torch._dynamo.trace_rules", "torch._dynamo.skipfiles"):
        session.patches.imports.when_imported(name, lambda skipped: getattr(skipped, "add", id)("distlogcfg"))


def set_logs(session: Session, original: Function, *arguments: Any, **keywords: Any) -> None:
    """The patch for `torch._logging.set_logs`, which lets the program's call win over a profile's default.

    torch ignores the call while TORCH_LOGS is set, so this removes the profile's value first.
    """
    users_value, ours = session.state.changed.get("TORCH_LOGS", ["", ""])
    wanted = session.plan.env.get("TORCH_LOGS")
    if wanted and wanted.action == "default" and not users_value and ours == os.environ.get("TORCH_LOGS"):
        session.environment.leave_to_program("TORCH_LOGS")
    original(*arguments, **keywords)
