"""`runs` with its filters and `--by-host`, and `view --tail`."""

import pytest
from harness import strict
from runs import crash, event, line, write_run

from distlogcfg._cli.main import main
from distlogcfg._reader.logs import source

SIZE = 24
ECC = "RuntimeError", "CUDA error: uncorrectable ECC error encountered"


def run_with(folder, start, failing=None, error=ECC):
    def lines(rank):
        begin = event(start, rank, "start", world_size=SIZE).replace('"format"', '"user":"ada","format"')
        steps = [line(start + 1 + step / 1000, rank, f"step {step}", world_size=SIZE) for step in range(300)]
        if failing is None:
            return [begin, *steps, event(start + 5, rank, "exit", world_size=SIZE)]
        own = error if rank == failing else ("RuntimeError", "Connection closed by peer")
        return [begin, *steps, crash(start + 5, rank, *own, world_size=SIZE)]

    return write_run(folder, {rank: lines(rank) for rank in range(SIZE)})


@pytest.fixture
def logs(tmp_path):
    for number, failing in enumerate([None, 17, 18, 9, *[None] * 13]):
        run_with(tmp_path / f"run{number}", 100 * number, failing)
    run_with(tmp_path / "bug", 9000, 1, ("KeyError", "'labels'"))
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


@pytest.mark.parametrize(
    "options", [[], ["--ranks", "3"], ["--grep", "step 1$"], ["--level", "ERROR"]], ids=str
)
@pytest.mark.parametrize("count", [0, 1, 50, 2000])
def test_tail_is_the_end_of_the_whole_view(tmp_path, capfd, options, count):
    command = ["view", str(run_with(tmp_path / "run", 0, 9)), "--json", *options]
    main(command)
    whole = capfd.readouterr().out.splitlines()
    main([*command, "--tail", str(count)])
    assert capfd.readouterr().out.splitlines() == whole[max(len(whole) - count, 0) :]


def test_tail_reads_little(tmp_path, capfd, monkeypatch):
    folder, sizes, read = run_with(tmp_path / "run", 0), [], source._Raw._from_file
    monkeypatch.setattr(
        source._Raw, "_from_file", lambda *given: (data := read(*given), sizes.append(len(data)))[0]
    )
    main(["view", str(folder), "--tail", "5"])
    assert 0 < sum(sizes) < sum(path.stat().st_size for path in folder.iterdir()) / 5


def test_every_command_takes_the_start_of_a_run_id_but_never_cuts_a_job_id(job):
    for name in ("3e52c70d-4944", "3e9a11f0-77c1", "4182.0"):
        job.python(f"log.info({name!r})", DISTLOG_PROFILE="live", DISTLOG_RUN_ID=name)
    for command in ("report", "view", "runs"):
        assert "3e52c70d-4944" in job.cli(command, "3e5").stdout
    assert job.report("distlogs/3e9")["run"] == "3e9a11f0-77c1"
    for command in (["stacks", "3e5"], ["set", "3e5", "--level", "DEBUG"]):
        assert "3e52c70d-4944 has ended" in job.cli(*command, code=2).stderr
    assert "start with 3e: 3e52c70d-4944, 3e9a11f0-77c1" in job.cli("report", "3e", code=2).stderr
    assert "4182" not in job.cli("report", "418", code=2).stderr
