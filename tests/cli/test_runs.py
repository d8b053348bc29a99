"""`distlogcfg runs`"""

import pytest
from harness import strict
from runs import crash, event, line, run_of_three_hosts, write_run

from distlogcfg._cli.main import main


@pytest.fixture
def logs(tmp_path):
    for number, failing in enumerate([None, 17, 18, 9, *[None] * 13]):
        run_of_three_hosts(tmp_path / f"run{number}", 100 * number, failing)
    run_of_three_hosts(tmp_path / "bug", 9000, 1, ("KeyError", "'labels'"))
    return tmp_path


def test_each_run_has_its_cause_host_and_user_and_can_be_chosen(job, logs):
    def listed(*options):
        return list(map(strict, job.cli("runs", logs, "--json", *options).stdout.splitlines()))

    failed = [
        (row["run"], row["cause"], row["suspect_host"], row["user"]) for row in listed("--status", "failed")
    ]
    assert failed[:2] == [("bug", "exception", None, "ada"), ("run3", "hardware", "node1", "ada")]
    assert [row["run"] for row in listed("--cause", "hardware", "--since", "2026-03-02T09:18")] == [
        "run3",
        "run2",
    ]
    assert listed("--by-host") == [
        {"host": "node2", "runs": 18, "suspect": 2, "slow": 0, "causes": {"hardware": 2}},
        {"host": "node1", "runs": 18, "suspect": 1, "slow": 0, "causes": {"hardware": 1}},
        {"host": "node0", "runs": 18, "suspect": 0, "slow": 0, "causes": {}},
    ]
    assert "hardware 2" in job.cli("runs", logs, "--by-host").stdout.splitlines()[1]
    assert "'oom' is not one of" in job.cli("runs", logs, "--cause", "oom", code=2).stderr


def test_runs_lists_the_newest_first_and_goes_on_past_a_broken_one(tmp_path, capsys):
    steps = [line(1 + number / 1000, 0, f"step {number}", world_size=1) for number in range(5000)]
    begin, end = event(0, 0, "start", world_size=1), event(9, 0, "exit", world_size=1)
    write_run(tmp_path / "long", {0: [begin, *steps, crash(8, 0, "KeyError", "'x'", world_size=1), end]})
    write_run(
        tmp_path / "new", {0: [event(50, 0, "start", world_size=1), event(52, 0, "exit", world_size=1)]}
    )
    write_run(tmp_path / "broken", {0: ["\0\1\2\3" * 50]})
    assert main(["runs", str(tmp_path), "--json"]) == 0
    rows = list(map(strict, capsys.readouterr().out.splitlines()))
    assert list(rows[0]) == [
        "run",
        "status",
        "world_size",
        "started",
        "duration",
        "summary",
        "cause",
        "suspect_host",
        "user",
    ]
    found = [(row["run"], row["status"], row["duration"]) for row in rows]
    assert found == [("new", "finished", 2), ("long", "failed", 9), ("broken", "unreadable", None)]
    assert main(["runs", str(tmp_path)]) == 0 and "KeyError" in capsys.readouterr().out
    assert main(["runs", str(tmp_path / "absent")]) == 2
