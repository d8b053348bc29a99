"""A failing process shows the lines that were hidden, and its exit record has the code."""

import pytest
from harness import RANKS_IGNORE_SIGTERM, RANKS_MEET, as_rank, events, needs

HIDDEN = {"DISTLOG_PROFILE": "rank0", "DISTLOG_DIR": "distlogs", **as_rank(1, 2)}
STEPS = "for step in range(30): print('step', step)"


def last_words(result):
    return [record["message"] for record in events(result.python_records, "last_words")]


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("1 / 0", 1),
        ("sys.exit(3)", 3),
        ("exit(3)", 3),
        ("sys.exit(-1)", 255),
        ("try: sys.exit(3)\nfinally: os.getpid()", 3),
    ],
)
def test_a_failure_shows_the_last_twenty_hidden_prints_first(job, ending, code):
    result = job.python(STEPS, ending, code=code, **HIDDEN)
    assert [record["message"] for record in result.records[:20]] == [f"step {step}" for step in range(10, 30)]
    assert len(last_words(result)) == 20 == len(result.records) - (ending == "1 / 0")
    assert job.filed("stdout") == [[f"step {step}" for step in range(30)]]
    assert job.files()["rank00001"][-1]["distlog"] == {"event": "exit", "code": code}


@pytest.mark.parametrize(
    "ending",
    [
        "",
        "sys.exit()",
        "try: sys.exit(1)\nexcept SystemExit: pass",
        "import threading; threading.Thread(target=sys.exit, args=[1]).start()",
        "import argparse\ntry: argparse.ArgumentParser().exit(2)\nexcept SystemExit: sys.exit(0)",
    ],
)
def test_a_good_exit_shows_none(job, ending):
    assert job.python(STEPS, ending, **HIDDEN).stderr == ""
    assert not job.files()["rank00001"][-1]["distlog"].get("code")


def test_records_are_kept_only_on_request_and_text_marks_them(job):
    script = (
        "values = [1]; log.info('%s', values); values.clear(); log.debug('detail'); print('a' * 9999); 1 / 0"
    )
    assert [len(line) < 2100 for line in last_words(job.python(script, code=1, **HIDDEN))] == [True]
    profile = job.write("site.yaml", "extends: rank0\nlast_words: {lines: 2, level: INFO}")
    text = job.python(script, code=1, DISTLOG_PROFILE=profile, DISTLOG_FORMAT="text", **as_rank(1)).stderr
    assert (
        text.splitlines()[0].endswith("[rank 1] app: (earlier) [1]") and "detail" not in text.splitlines()[1]
    )
    off = job.write("off.yaml", "extends: rank0\nlast_words: false")
    assert last_words(job.python(script, code=1, DISTLOG_PROFILE=off, **as_rank(1))) == []


def test_a_child_shows_its_own_and_not_its_parents(job):
    script = """
        import multiprocessing
        def work():
            print("child")
            raise SystemExit(2)
        print("parent")
        (child := multiprocessing.get_context("fork").Process(target=work)).start(), child.join()
    """
    assert last_words(job.python(script, **HIDDEN)) == ["child"]


@needs("torch")
def test_ranks_that_fail_alike_show_them_once(job):
    script = """
        print("shard", os.environ["RANK"])
        print("the odd one") if os.environ["RANK"] == "3" else None
        raise KeyError
    """
    result = job.torchrun(RANKS_IGNORE_SIGTERM, RANKS_MEET, script, code=1, DISTLOG_PROFILE="rank0")
    assert sorted(text[:5] for text in last_words(result)) == ["shard", "shard", "the o"]
