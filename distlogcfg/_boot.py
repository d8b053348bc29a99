"""Activation by `DISTLOG_PROFILE`. `distlogcfg.pth` calls this while Python starts; it never raises."""

import os
import sys

from ._identity import argv
from ._runtime.refusal import refuse

_scheduled = False


def schedule() -> None:
    """Applies the profile, at once or as soon as `site` is done. A second call does nothing.

    Python runs a .pth file twice in a virtual environment.
    """
    global _scheduled
    if _scheduled:
        return
    _scheduled = True
    if argv.is_left_alone(sys.orig_argv) or (
        argv.is_spawned(sys.orig_argv) and "_DISTLOG_PARENT" in os.environ
    ):
        return  # a spawned child gets the profile from its parent
    frame = sys._getframe()
    while frame.f_back and (frame.f_globals.get("__name__"), frame.f_code.co_name) != ("site", "main"):
        frame = frame.f_back
    if frame.f_globals.get("__name__") == "site":
        sys.meta_path.insert(0, _AfterSite())
    else:
        _boot()


class _AfterSite:
    """An import finder that finds nothing, and applies the profile when `site` has finished `sys.path`.

    Our dependencies may lie in a folder that `site` has yet to add. Its last step is to look for
    `sitecustomize`.
    """

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "sitecustomize":
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
            _boot()


def _boot() -> None:
    try:
        from ._api import start

        start(None, None, is_asked_for=False)
    except Exception as error:
        refuse(str(error) if isinstance(error, ValueError) else repr(error))
