"""Input so large that a quadratic step, or one that holds it all in memory, would fail."""

import gzip

import pytest
from reader.logs.test_limits import limited
from runs import event, write_run


@pytest.mark.parametrize(
    "piece",
    [
        "sk-",
        "sk-a ",
        "://a:",
        "a:",
        "bearer ",
        "password=",
        "password='",
        "\n password: a",
        "a_",
        "@",
        "0msk-",
        "eyJaaaaaaaaaaa-",
        "--a",
        "token=",
        "://a",
        "-----BEGIN PRIVATE KEY-----a",
        "key .",
    ],
)
def test_a_hostile_text_is_no_problem(job, piece):
    """With a quadratic pattern this would not end, so it runs in a process that can be given up on."""
    script = f"""
        from distlogcfg._records.redaction.redactor import Redactor
        for start in ("", "key ://u:", "sk-", "password=", "bearer "):
            print(Redactor().text(start + {piece!r} * {300_000 // len(piece)} + " hf_" + "a" * 34)[-3:])
    """
    assert job.python(script).stdout.split() == ["***"] * 5


def test_what_real_jobs_bring_is_within_the_limits(job):
    bar = b"\r 50%|#####     | 5/10 [00:01<00:01, 5.00it/s]" + b" " * 1000
    (job.folder / "console.gz").write_bytes(gzip.compress(b"step 1\n" + bytes(10**8) + bar * 20_000))
    limited(job, "report", "console.gz", code=0)
    write_run(job.folder / "run", {0: [event(0, 0, "start", world_size=2**20)]})
    limited(job, "report", "run", code=1)
