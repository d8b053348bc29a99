"""`distlogcfg view`"""

import gzip
import os
import signal

import pytest
from harness import strict
from runs import line, write_run


def view(job, *arguments, **options):
    return [strict(line) for line in job.cli("view", "--json", *arguments, **options).stdout.splitlines()]


def messages(records):
    return [record["message"] for record in records]


@pytest.fixture
def run(job):
    ranks = {rank: [line(step + rank / 10, rank, f"{step}.{rank}") for step in range(2)] for rank in range(4)}
    ranks[2].append(line(5, 2, "slow", "WARNING", logger="app.data", role="worker", worker=1, shard="s12"))
    return write_run(job.folder / "distlogs/run", ranks)


def test_records_are_merged_by_time_and_come_out_unchanged(job, run):
    text = job.cli("view", "--json", run).stdout
    assert text.splitlines() == sorted(
        line for path in run.iterdir() for line in path.read_text().splitlines()
    )
    last = job.cli("view", run).stdout.splitlines()[-1]
    assert last == "2026-03-02 09:15:05.000 WARNING  [rank 2 worker 1] app.data: slow  shard=s12"


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ("--ranks 1,last", "0.1 0.3 1.1 1.3"),
        ("--level warn", "slow"),
        ("--logger app.data", "slow"),
        ("--logger ap", ""),
        ("--role worker", "slow"),
        ("--grep shard=s1|^0.0", "0.0 slow"),
        ("--since 2026-03-02T09:15:01.2Z --until 2026-03-02T10:15:02+01:00", "1.2 1.3"),
        ("--ranks 2 --role main", "0.2 1.2"),
    ],
)
def test_filters(job, run, filters, expected):
    assert messages(view(job, run, *filters.split())) == expected.split()


def test_a_log_folder_means_its_newest_run_and_gzip_and_stdin_work(job, run):
    expected = view(job, run)
    for path in write_run(job.folder / "distlogs/zz-older", {0: [line(0, 0, "older")]}).iterdir():
        os.utime(path, (0, 0))
    assert view(job, "distlogs") == view(job, DISTLOG_DIR="distlogs") == expected
    together = b"".join(path.read_bytes() for path in run.iterdir())
    assert view(job, "-", input=together) == view(job, "-", input=gzip.compress(together)) == expected
    for path in list(run.iterdir()):
        path.with_suffix(".jsonl.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    assert view(job, run) == view(job, *run.iterdir()) == expected


def test_a_cut_gzip_file_gives_what_it_holds_and_a_warning(job):
    data = gzip.compress("".join(line(number, 0, str(number)) for number in range(5000)).encode())
    (job.folder / "cut.gz").write_bytes(data[: len(data) // 2])
    result = job.cli("view", "cut.gz")
    assert result.stdout.count("\n") > 2000 and "cut.gz: " in result.stderr


def test_group_merges_what_ranks_said_together(job):
    ranks = {rank: [line(rank / 1000, rank, "loaded", loss=rank, step=7)] * 2 for rank in range(1024)}
    ranks[512] = [line(0.5, 512, "retrying", "WARNING")]
    lines = job.cli("view", write_run(job.folder / "run", ranks), "--group").stdout.splitlines()
    assert [line[24:] for line in lines] == [
        *["INFO     [ranks 0-511,513-1023] app: loaded  step=7"] * 2,
        "WARNING  [rank 512] app: retrying",
    ]


def test_follow_tails_a_live_run_and_its_new_files(job):
    (job.folder / "distlogs").mkdir()
    process = job.start("distlogcfg", "view", "distlogs", "--follow", "--json")
    whole = line(2, 0, "in two writes")
    for ranks, expected in [
        ({0: [line(0, 0, "first"), whole[:50]]}, "first"),
        ({1: [line(1, 1, "new file")]}, "new file"),
        ({0: [whole[50:]]}, "in two writes"),
        ({0: [line(3, 0, "next run")]}, "next run"),
    ]:
        write_run(job.folder / "distlogs" / ("the-next" if expected == "next run" else "run"), ranks)
        assert strict(process.stdout.readline())["message"] == expected
    process.send_signal(signal.SIGINT)
    assert job.finish(process, code=130).stderr == ""


def test_it_ends_quietly_into_head(job):
    write_run(job.folder / "run", {0: [line(number, 0, "x" * 100) for number in range(20_000)]})
    result = job.run("bash", "-c", "set -o pipefail; distlogcfg view run | head -n 1")
    assert (result.stdout.count("\n"), result.stderr) == (1, "")


def test_more_files_than_may_be_open_at_once(job):
    write_run(job.folder / "run", {rank: [line(-rank, rank, str(rank))] for rank in range(300)})
    result = job.run("sh", "-c", "ulimit -n 32; distlogcfg view run --json")
    assert [strict(line)["rank"] for line in result.stdout.splitlines()] == list(range(299, -1, -1))


def test_log_text_cannot_steer_the_terminal(job):
    console = line(0, 0, "a\x1b]0;title\x07\x9b\nforged", logger="\x1b[2J") + "plain \x1b]0;title\x07 \x9b\n"
    for flags in ([], ["--json"]):
        text = job.cli("view", "-", *flags, input=console).stdout
        assert not set(text) & set("\x1b\x07\x9b") and "\nforged" not in text
