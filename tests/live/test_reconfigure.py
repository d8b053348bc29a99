"""`set` and reloading, on real ranks without torch."""

import json
import os
import sys

import pytest
from harness import as_rank, events, strict, wait_for

pytestmark = pytest.mark.usefixtures("json_console")

LOOP = """
    import multiprocessing, threading
    adapter = logging.LoggerAdapter(logging.getLogger("app.data"))
    def speak(word):
        log.debug(word), log.info(word), adapter.debug(word), logging.getLogger("urllib3").debug(word)
    for line in sys.stdin:
        if line.startswith(("fork", "spawn")):
            target = logging.getLogger("app").debug
            child = multiprocessing.get_context(line.strip()).Process(target=target, args=(line.strip(),))
            child.start(), child.join()
        else:
            speak(line.strip())
        facts = log.isEnabledFor(10), log.getEffectiveLevel(), threading.active_count()
        os.write(1, "{} {} {}\\n".format(*facts).encode())
"""
PROFILE = "extends: live\nlive: {interval: 0.1, stall: false}\n"


class Ranks:
    def __init__(self, job, profile="p.yaml", **variables):
        self.job = job
        if not (job.folder / "p.yaml").exists():
            job.write("p.yaml", PROFILE)
        script = job.write("loop.py", "if __name__ == '__main__': exec(open('job.py').read())")
        job.script(LOOP)
        with open(job.folder / "console", "ab") as console:
            options = {"stdin": -1, "stderr": console, "DISTLOG_PROFILE": profile, "DISTLOG_RUN_ID": "a"}
            self.processes = [
                job.start(sys.executable, script, **options, **variables, **as_rank(rank, 2))
                for rank in range(2)
            ]
        self.answers = self.say("first")

    def say(self, word):
        for process in self.processes:
            process.stdin.write(f"{word}\n".encode())
            process.stdin.flush()
        return [process.stdout.readline().decode().split() for process in self.processes]

    def console(self):
        return [strict(line) for line in self.job.read("console").splitlines()]

    def shown(self, word):
        assert self.say(word) == self.answers
        return sorted(
            (record["rank"], record["logger"], record["level"])
            for record in self.console()
            if record["message"] == word
        )

    def changes(self):
        files = self.job.files().values()
        return [[record["distlog"]["action"] for record in events(own, "reconfigure")] for own in files]

    def end(self):
        for process in self.processes:
            self.job.finish(process, input=b"")


USUAL = [(0, "app", "INFO")]
RANK_1_DEBUGS = [*USUAL, (1, "app", "DEBUG"), (1, "app", "INFO"), (1, "app.data", "DEBUG")]


def test_set_changes_what_a_rank_shows_and_files_and_not_what_the_program_is_told(job):
    ranks = Ranks(job, DISTLOG_LEVEL="INFO")
    assert ranks.answers == [["False", "20", "1"]] * 2
    assert (
        job.call("set", "--level=DEBUG", "--ranks=1").stdout
        == "rank 1 took it: level DEBUG for all loggers\n"
    )
    assert ranks.shown("during") == RANK_1_DEBUGS
    assert [own.count("during") for own in job.filed()] == [1, 2]
    assert ranks.shown("fork") == [(1, "app", "DEBUG")] and ranks.shown("spawn") == [(1, "app", "DEBUG")]
    assert job.call("set", "--reset").stdout.startswith("ranks 0-1 took it")
    assert ranks.shown("after") == USUAL and ranks.changes() == [["reset"], ["set", "reset"]]


def test_a_level_for_one_logger_runs_out(job):
    ranks = Ranks(job)
    job.call("set", "distlogs/a", "--level=debug", "--ranks=0", "--logger=urllib3")
    job.call("set", "distlogs", "--level=ERROR", "--logger=app", "--for=0.5s")
    wait_for(lambda: ranks.changes() == [["set", "set", "expire"], ["set", "expire"]])
    assert ranks.shown("after") == [*USUAL, (0, "urllib3", "DEBUG")]
    job.call("set", "--level=ERROR", "--logger=app")
    assert ranks.shown("raised") == [(0, "urllib3", "DEBUG")] and "raised" not in job.filed()[0]


def test_a_request_of_an_earlier_run_does_not_apply(job):
    ranks = Ranks(job)
    job.call("set", "--level=DEBUG")
    ranks.end()
    assert "has ended" in job.call("stacks", code=2).stderr
    ranks = Ranks(job)
    assert job.stacks()["silent_ranks"] == []
    assert ranks.shown("again") == USUAL
    assert job.report("distlogs")["status"] == "running" and "silent for" in job.report("distlogs")["summary"]
    ranks.end()
    assert job.report("distlogs")["status"] == "finished"


@pytest.mark.parametrize("variables", [{}, as_rank(0, 1)], ids=["alone", "launched"])
def test_a_request_is_taken_though_it_comes_before_the_thread_has_begun(job, variables):
    job.write("p.yaml", PROFILE)
    script = """
        import _thread, time, distlogcfg
        start = _thread.start_new_thread
        def once_asked(function, arguments):
            while not os.path.exists("distlogs/a/requests.json"):
                time.sleep(0.01)
            function(*arguments)
        _thread.start_new_thread = lambda *what: start(once_asked, what)
        distlogcfg.apply("p.yaml")
        log.info("up")
        time.sleep(600)
    """
    job.start(sys.executable, job.script(script), DISTLOG_RUN_ID="a", **variables)
    wait_for(lambda: job.filed() == [["up"]])
    assert job.call("set", "--level=DEBUG").stdout == "rank 0 took it: level DEBUG for all loggers\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to make another user's file")
def test_another_users_request_is_ignored_and_never_adopted(job):
    ranks = Ranks(job)
    draft = job.write("draft", json.dumps([{"id": "x", "action": "set", "level": 10}]))
    os.chown(draft, 4242, 4242)
    draft.rename(job.folder / "distlogs/a/requests.json")
    job.call("stacks")
    assert ranks.changes() == [[], []]


def test_an_edited_profile_is_loaded_again_and_a_bad_edit_is_one_notice(job):
    ranks = Ranks(job)
    job.write("p.yaml", PROFILE + "level: LOUD")
    wait_for(lambda: all(events(own, "notice") for own in job.files().values()))
    assert ranks.shown("still") == USUAL
    job.write("p.yaml", PROFILE + "rules: [{ranks: 1, level: DEBUG}]\nenv: {NCCL_DEBUG: INFO}")
    wait_for(lambda: [len(events(own, "notice")) for own in job.files().values()] == [2, 2])
    assert ranks.shown("edited") == RANK_1_DEBUGS and ranks.changes() == [["reload"]] * 2
    ranks.end()
    bad, fixed = (notice["message"] for notice in events(ranks.console(), "notice"))
    assert "p.yaml:3" in bad and "LOUD" in bad and "NCCL_DEBUG" in fixed


def test_a_swapped_config_map_is_loaded_again(job):
    job.write("map/v1/site.yaml", PROFILE), job.write("map/v2/site.yaml", PROFILE + "level: ERROR")
    (
        (job.folder / "map/..data").symlink_to("v1"),
        (job.folder / "map/site.yaml").symlink_to("..data/site.yaml"),
    )
    ranks = Ranks(job, "site", DISTLOG_PATH=job.folder / "map")
    (job.folder / "map/..new").symlink_to("v2")
    (job.folder / "map/..new").rename(job.folder / "map/..data")
    wait_for(lambda: ranks.changes() == [["reload"]] * 2)
    assert ranks.shown("swapped") == []


def test_no_record_is_lost_while_the_profile_changes(job):
    profile = job.write("p.yaml", "extends: live\nlive: {interval: 0.02}\nconsole: false\n")
    script = """
        import itertools, threading, time
        def edit():
            for _ in range(6):
                time.sleep(0.7), open("p.yaml", "a").write("#")
        editor = threading.Thread(target=edit)
        editor.start()
        for count in itertools.takewhile(lambda _: editor.is_alive(), itertools.count(1)):
            log.info("x")
        print(count)
    """
    result = job.python(script, DISTLOG_PROFILE=profile)
    (path,) = job.folder.glob("distlogs/*/*.jsonl")
    text = path.read_text()
    assert text.count('"message":"x"') == int(result.stdout) and '"action":"reload"' in text


@pytest.mark.parametrize("command", [["stacks"], ["set", "--level=DEBUG"]])
def test_without_live_there_is_no_thread_and_the_commands_say_the_remedy(job, command):
    assert [answer[2] for answer in Ranks(job, "cluster").answers] == ["1", "1"]
    assert "DISTLOG_PROFILE=live" in job.cli(*command, code=2).stderr
