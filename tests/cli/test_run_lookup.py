"""How the commands find a run."""

import pytest
from harness import as_rank

SITE = "extends: rank0\nfields: {team: vision}\nfile: {dir: kept}"


@pytest.mark.parametrize("command", ["report", "view", "runs"])
def test_with_no_path_the_commands_use_the_profiles_folder(job, command):
    job.write("site.yaml", SITE)
    job.python("log.info('step')", DISTLOG_PROFILE="site.yaml", DISTLOG_RUN_ID="mine", **as_rank(0, 1))
    assert "mine" in job.call(command, DISTLOG_PROFILE="site.yaml").stdout
    assert "has ended" in job.call("stacks", code=2, DISTLOG_PROFILE="site.yaml").stderr
    assert "distlogs" in job.call(command, code=2).stderr


def test_every_command_takes_the_start_of_a_run_id_but_never_cuts_a_job_id(job):
    for name in ("3e52c70d-4944", "3e9a11f0-77c1", "4182.0"):
        job.python(f"log.info({name!r})", DISTLOG_PROFILE="live", DISTLOG_RUN_ID=name)
    for command in ("report", "view", "runs"):
        assert "3e52c70d-4944" in job.call(command, "3e5").stdout
    assert job.report("distlogs/3e9")["run"] == "3e9a11f0-77c1"
    for command in (["stacks", "3e5"], ["set", "3e5", "--level", "DEBUG"]):
        said = job.call(*command, code=2).stderr
        assert said.endswith("3e52c70d-4944 has ended; `distlogcfg report` says how\n")
    assert "start with 3e: 3e52c70d-4944, 3e9a11f0-77c1" in job.call("report", "3e", code=2).stderr
    assert "4182" not in job.call("report", "418", code=2).stderr
