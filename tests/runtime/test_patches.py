"""The table of patches in the docs is the whole truth, and `reset()` takes each one out."""

import re
import sys
import types

import pytest
from harness import ROOT, as_rank

from distlogcfg._capture.stock import without_undone
from distlogcfg._runtime.patching import Patches

PATCHES = re.findall(r"(?m)^\| `(\S+:\S+)` \|", (ROOT / "docs/patches.md").read_text())
TARGETS = f"""
    import functools, importlib, importlib.util, distlogcfg
    PATCHES = {PATCHES}
    def places():
        for target in PATCHES:
            module, _, path = target.partition(":")
            if importlib.util.find_spec(module.partition(".")[0]):
                *parents, name = path.split(".")
                yield target, functools.reduce(getattr, parents, importlib.import_module(module)), name
"""


@pytest.mark.core_torch
def test_each_target_exists_nothing_else_is_patched_and_reset_restores_all(job):
    job.python(
        TARGETS,
        """
        listed = {(id(owner), name): target for target, owner, name in places()}
        distlogcfg.apply("debug-hang"), distlogcfg.reset()  # so that all is imported
        def functions():
            modules = [
                module for module in sys.modules.values()
                if not module.__name__.startswith(("distlogcfg", "__"))
            ]
            owners = [*modules]
            owners += [value for module in modules for value in vars(module).values() if type(value) is type]
            found = {
                (id(owner), name): value for owner in owners for name, value in list(vars(owner).items())
            }
            own = {(id(owner), name): vars(owner).get(name) for _, owner, name in places()}
            return {key: value for key, value in (found | own).items() if callable(value)}
        def changed():
            now = functions()
            return {listed.get(key, key) for key in {*before, *now} if before.get(key) is not now.get(key)}
        before = functions()
        distlogcfg.apply("debug-hang")
        assert changed() == set(listed.values()), changed() ^ set(listed.values())
        distlogcfg.reset()
        assert not changed(), changed()
        """,
        **as_rank(1),
    )


def test_a_target_that_is_missing_is_survived(job):
    result = job.python(
        TARGETS,
        """
        from distlogcfg._runtime import patching
        import distlogcfg._api as api
        for patch in PATCHES:
            install = patching.Patches.install
            def misspelt(self, target, replacement):
                install(self, target + "_gone" * (target == patch), replacement)
            patching.Patches.install = misspelt
            distlogcfg.apply("cluster")
            log.error("broken"), print("printed")
            if patch.partition(":")[0] in sys.modules:
                assert api.active.patches.missing == [patch + "_gone"]
            distlogcfg.reset()
            patching.Patches.install = install
        """,
        **as_rank(0),
    )
    assert result.stderr.count("broken") == result.stdout.count("printed") == len(PATCHES)


def test_a_wrapper_that_someone_else_has_wrapped_turns_transparent(monkeypatch):
    module = types.SimpleNamespace(double=(original := lambda number: 2 * number))
    monkeypatch.setitem(sys.modules, "theirs", module)
    patches = Patches()
    patches.install("theirs:double", patches.around(lambda inner, number: inner(number) + 1))
    ours = module.double
    module.double = lambda number: -ours(number)
    assert module.double(5) == -11
    patches.undo()
    assert module.double(5) == -10 and without_undone(ours) is original


def test_reset_disables_the_loggers_that_a_dictconfig_disabled(job):
    result = job.python(
        """
        import logging.config, distlogcfg
        distlogcfg.apply()
        logging.config.dictConfig({"version": 1})
        log.error("shown")
        distlogcfg.reset()
        log.error("disabled")
        assert log.disabled
        """
    )
    assert result.messages() == ["shown"]


def test_the_programs_handlers_keep_their_names_and_the_profiles_survive_a_dictconfig(job):
    job.python(
        """
        import logging.config, distlogcfg
        (theirs := logging.FileHandler("theirs.log", "w")).name = "own"
        own = {"class": "logging.FileHandler", "filename": "own{rank}.log", "mode": "w"}
        for _ in range(2):
            distlogcfg.apply({"dictconfig": {"handlers": {"own": own}}})
        assert logging._handlers["own"] is theirs and not theirs.stream.closed
        logging.config.dictConfig({"version": 1})
        log.error("later")
        """
    )
    assert '"message":"later"' in (job.folder / "own0.log").read_text()


def test_reset_removes_a_plain_dictconfigs_logger_filters_and_closes_its_handlers(job):
    job.python(
        """
        import distlogcfg
        distlogcfg.apply({
            "version": 1,
            "filters": {"only": {"name": "app"}},
            "handlers": {"own": {"class": "logging.FileHandler", "filename": "own.log"}},
            "loggers": {"app": {"handlers": ["own"], "filters": ["only"]}},
        })
        from distlogcfg._api import active
        [handler] = active.emitter.outputs.from_profile
        assert log.filters and handler.stream
        distlogcfg.reset()
        assert not (log.filters or handler.stream)
        """
    )
