"""Input so large that a quadratic step, or one that holds it all in memory, would fail."""

import gzip

import pytest
from reader.logs.test_limits import limited
from runs import event, write_run

HOSTILE = [
    *("sk-", "sk-a ", "0msk-", "eyJaaaaaaaaaaa-", "-----BEGIN PRIVATE KEY-----a", "bearer ", "key ."),
    *("://a", "://a:", "a:", "a_", "@", "&", " ", "?key=a", "?key=a.", ";pwd=", ";pwd={", "token="),
    *("password=", "password = ", "password:", "\n password: a"),
    *("password='", 'password=\\"', "password=(", "password=<"),
    *("--a", "--token ", "-u ", "-u 1", " -u a:", "mysql ", "login -p"),
]


@pytest.mark.parametrize("piece", HOSTILE)
def test_a_hostile_text_is_no_problem(job, piece):
    """With a quadratic pattern this would not end, so it runs in a process that can be given up on."""
    script = f"""
        from distlogcfg._records.redaction.kinds import BY_CONTEXT, PREFIXED_TOKENS
        from distlogcfg._records.redaction.redactor import Redactor
        every_hint = " ".join(hint for kind in (*PREFIXED_TOKENS, *BY_CONTEXT) for hint in kind.hints)
        for start in ("", "key ://u:", "sk-", "bearer ", every_hint + " password="):
            print(Redactor().text(start + {piece!r} * {300_000 // len(piece)} + " hf_" + "a" * 34)[-3:])
    """
    assert job.python(script).stdout.split() == ["***"] * 5


def test_what_real_jobs_bring_is_within_the_limits(job):
    bar = b"\r 50%|#####     | 5/10 [00:01<00:01, 5.00it/s]" + b" " * 1000
    (job.folder / "console.gz").write_bytes(gzip.compress(b"step 1\n" + bytes(10**8) + bar * 20_000))
    limited(job, "report", "console.gz", code=0)
    write_run(job.folder / "run", {0: [event(0, 0, "start", world_size=2**20)]})
    limited(job, "report", "run", code=1)
