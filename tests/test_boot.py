"""Activation by DISTLOG_PROFILE, in programs that never mention distlogcfg."""

import json
import sys

import pytest
from harness import as_rank, events, needs

OURS = "print(sorted(name for name in sys.modules if name.startswith(('distlogcfg', 'yaml'))))"


@pytest.mark.parametrize("value", [None, ""])
def test_without_the_variable_nothing_of_ours_is_imported(job, value):
    assert job.python(OURS, DISTLOG_PROFILE=value).stdout == "[]\n"


def test_the_variable_governs_a_script_from_its_first_line(job):
    script = "log.info('routine'); log.warning('unusual')"
    assert job.python(script, DISTLOG_PROFILE="default", **as_rank(0)).messages() == ["routine", "unusual"]
    assert job.python(script, DISTLOG_PROFILE="default", **as_rank(1)).said() == [(1, "unusual")]


def test_pip_and_our_own_command_line_are_left_alone(job):
    variables = {"DISTLOG_PROFILE": "all-ranks", "DISTLOG_DIR": "distlogs", **as_rank(1)}
    for command in (["-m", "pip", "--version"], ["-m", "distlogcfg", "schema"]):
        result = job.run(sys.executable, *command, **variables)
        assert result.stdout.startswith(("pip ", '{\n  "$schema"')) and result.stderr == ""
    assert not (job.folder / "distlogs").exists()


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_helpers_are_left_alone_and_a_spawned_child_parses_no_yaml(job, method):
    result = job.python(
        """
        import multiprocessing
        def child():
            log.warning("yaml: %s", "yaml" in sys.modules)
        if __name__ == "__main__":
            process = multiprocessing.get_context(sys.argv[1]).Process(target=child)
            process.start()
            process.join()
        """,
        args=[method],
        DISTLOG_PROFILE="cluster",
        **as_rank(2),
    )
    assert [(record["rank"], record["role"], record["message"]) for record in result.records] == [
        (2, "child", "yaml: False")
    ]
    assert len({record["pid"] for record in job.files()["rank00002"]}) == 2


BROKEN = "dictconfig: {handlers: {mine: {class: nowhere.Handler}}}"
MISTAKES = [
    ({"DISTLOG_PROFILE": "quite"}, "did you mean 'quiet'?"),
    ({"DISTLOG_PROFILE": "./missing.yaml"}, "missing.yaml' does not exist"),
    ({"DISTLOG_PROFILE": "quiet", "DISTLOG_LEVEL": "loud"}, "DISTLOG_LEVEL"),
    ({"DISTLOG_PROFILE": "./broken.yaml"}, "nowhere"),
]


@pytest.mark.parametrize(("variables", "cause"), MISTAKES)
def test_a_bad_profile_is_one_message_and_the_program_runs_on_untouched(job, variables, cause):
    job.write("broken.yaml", BROKEN)
    result = job.python(
        """
        import subprocess
        log.warning("stock")
        subprocess.run([sys.executable, "-c", "print('child')"])
        print("NCCL_DEBUG" in os.environ)
        """,
        **variables,
    )
    message, *rest = result.stderr.splitlines()
    assert message.startswith("distlogcfg: DISTLOG_PROFILE is ignored") and cause in message
    assert (rest, result.stdout) == (["stock"], "child\nFalse\n")


def test_a_later_apply_takes_over_cleanly(job):
    result = job.python(
        """
        import distlogcfg
        log.info("before")
        distlogcfg.apply("quiet")
        log.info("after")
        distlogcfg.reset()
        log.warning("stock")
        """,
        DISTLOG_PROFILE="default",
    )
    *lines, last = result.stderr.splitlines()
    assert [json.loads(line)["message"] for line in lines][1:] == ["before", "after"]
    assert last == "stock"


def test_a_program_that_a_rank_starts_is_its_child_and_writes_no_start_record(job):
    job.script("log.info('routine'); log.warning(os.environ['NCCL_DEBUG'])", name="helper.py")
    result = job.python(
        "import subprocess; os.chdir('/'); subprocess.run([sys.executable, sys.argv[1]])",
        args=[job.folder / "helper.py"],
        DISTLOG_PROFILE="cluster",
        **as_rank(0),
    )
    said = [(record["rank"], record["role"], record["message"]) for record in result.records]
    assert said == [(0, "child", "routine"), (0, "child", "WARN")]
    records = job.files()["rank00000"]
    assert [record["message"] for record in records if record["role"] == "child"] == ["routine", "WARN"]
    assert len(events(records, "start")) == 1


def test_a_rank_started_by_another_rank_works_from_the_users_own_variables(job):
    """As under Lightning, where rank 0 starts rank 1."""
    result = job.python(
        """
        import subprocess
        log.warning("%s %s", os.environ["NCCL_DEBUG"], os.environ.get("TORCH_LOGS"))
        if "LOCAL_RANK" not in os.environ:
            theirs = {**os.environ, "LOCAL_RANK": "1", "NODE_RANK": "0", "WORLD_SIZE": "2"}
            subprocess.run([sys.executable, __file__], env=theirs)
        """,
        DISTLOG_PROFILE="debug-rank0",
    )
    assert result.said() == [(0, "INFO recompiles,graph_breaks"), (1, "WARN None")]


def test_a_process_with_no_standard_streams_still_runs(job):
    script = job.script("log.error('into the void'); print('too'); open('done', 'w').write('mine')")
    job.run(
        "sh", "-c", f"exec {sys.executable} {script} <&- >&- 2>&-", DISTLOG_PROFILE="cluster", **as_rank(1)
    )
    assert (job.folder / "done").read_text() == "mine"
    assert "into the void" in [record["message"] for record in job.files()["rank00001"]]


@needs("torch")
def test_the_variable_alone_governs_the_job_and_the_agent_is_a_launcher(job):
    result = job.torchrun(
        """
        assert "distlogcfg._api" in sys.modules  # before the script's first import
        print("rank", os.environ["RANK"], os.environ["NCCL_DEBUG"], os.environ.get("TORCH_LOGS"))
        log.warning("shared")
        log.warning("%s %s", os.environ["NCCL_DEBUG"], os.environ["RANK"])
        """,
        DISTLOG_PROFILE="debug-rank0",
        OMP_NUM_THREADS=None,
    )
    assert result.stdout == "rank 0 INFO recompiles,graph_breaks\n"
    assert sorted(result.messages()) == ["INFO 0", "WARN 1", "WARN 2", "WARN 3", "shared"]
    [notice] = result.of("torch.distributed.run")
    assert (notice["role"], notice["rank"], notice["level"]) == ("launcher", None, "WARNING")
    [start] = events(result.records, "start")
    assert (start["rank"], start["message"]) == (0, "4 processes under torchrun")
