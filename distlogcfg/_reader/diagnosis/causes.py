"""The values that a report's `status` and `cause` can have."""

from __future__ import annotations

from enum import Enum


class Status(Enum):
    FAILED = "failed"
    STALLED = "stalled"
    RUNNING = "running"
    FINISHED = "finished"
    NO_FAILURE_SEEN = "no failure seen"


class Cause(Enum):
    """Why a rank or a job ended.

    `retry` says whether another attempt would do better, and is None where the cause alone does not decide.
    A cause `counts_against_host` unless it would have been the same on any other host.
    """

    # fmt: off
    #                     label                  retry  counts_against_host
    GPU_OOM             = "gpu-oom",             False, False
    HOST_OOM            = "host-oom",            False, True
    GPU_ERROR           = "gpu-error",           None,  True
    HARDWARE            = "hardware",            None,  True
    NETWORK             = "network",             True,  True
    DISK                = "disk",                None,  True
    WORKER_DIED         = "worker-died",         None,  True
    EXCEPTION           = "exception",           None,  False
    COLLECTIVE_TIMEOUT  = "collective-timeout",  None,  True
    COLLECTIVE_MISMATCH = "collective-mismatch", False, False
    RENDEZVOUS          = "rendezvous",          None,  True
    STUCK               = "stuck",               None,  True
    TIME_LIMIT          = "time-limit",          None,  False
    PREEMPTED           = "preempted",           True,  False
    CANCELLED           = "cancelled",           False, False
    NODE_FAILURE        = "node-failure",        True,  True
    INTERRUPTED         = "interrupted",         False, False
    SIGNAL              = "signal",              None,  True
    EXIT                = "exit",                None,  False
    VANISHED            = "vanished",            None,  True
    NEVER_STARTED       = "never-started",       None,  True
    # fmt: on

    def __init__(self, label: str, retry: bool | None, counts_against_host: bool) -> None:
        self.label, self.retry, self.counts_against_host = label, retry, counts_against_host
