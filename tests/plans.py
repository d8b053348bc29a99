"""Resolves a profile for one process, and reads the plan."""

from distlogcfg._common.levels import lookup
from distlogcfg._identity.identity import Identity
from distlogcfg._plan.resolve import environment, resolve
from distlogcfg._profile.loader import load


def plan(source, rank=0, role="main", size=8, host="gpu-a01.cluster", **environ):
    identity = Identity(rank, None if rank is None else rank % 4, size, host, 1, role)
    return resolve(load(source, environ, "/start"), identity, "run")


def level(found, logger="app"):
    return lookup(found.console, logger).value


def exported(found, **users):
    return {**users, **{name: setting.value for name, setting in environment(found, users).items()}}
