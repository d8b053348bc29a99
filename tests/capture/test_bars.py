"""Progress bars, and the console on a terminal."""

import re
import sys

import pytest
from harness import as_rank, needs
from terminal import run_on_terminal

LOOP = """
    from tqdm.auto import tqdm
    with tqdm(range(5), desc="epoch", disable=False, mininterval=0, file=getattr(sys, sys.argv[1])) as bar:
        total = sum(bar)
    print(total, bar.n)
"""


@pytest.mark.parametrize("stream", ["stderr", "stdout"])
def test_a_hidden_bar_draws_nothing_and_the_loop_works(job, stream):
    result = job.python(LOOP, args=[stream], DISTLOG_PROFILE="quiet")
    assert (result.stdout, result.stderr) == ("10 5\n", "")


@pytest.mark.parametrize("stream", ["stderr", "stdout"])
def test_off_a_terminal_a_bar_is_one_record_at_its_end(job, stream):
    result = job.python(LOOP, args=[stream], DISTLOG_PROFILE="default")
    [record] = result.of("progress")
    assert (record["message"], record["n"], record["total"]) == ("epoch: 5/5", 5, 5)
    assert record["caller"] == "job.py:5" and record["rate"] > 0
    assert result.stdout == "10 5\n" and "\r" not in result.stderr


def test_a_long_bar_is_a_record_every_30_seconds(job):
    result = job.python(
        """
        import time, tqdm, distlogcfg
        now = 0
        time.monotonic = lambda: now
        distlogcfg.apply()
        with tqdm.tqdm(total=100, mininterval=0, miniters=1) as bar:
            for now in range(1, 101):
                bar.update()
        """
    )
    assert [record["n"] for record in result.of("progress")] == [30, 60, 90, 100]


def test_a_bar_that_writes_to_a_file_is_left_alone(job):
    job.python("import tqdm; list(tqdm.trange(3, file=open('bar.txt', 'w')))", DISTLOG_PROFILE="quiet")
    assert "3/3" in (job.folder / "bar.txt").read_text()


def test_richs_bars_are_hidden_too(job):
    script = "from rich.progress import track; print(sum(track(range(5), 'epoch')))"
    assert "epoch" in job.python(script).stdout
    assert job.python(script, DISTLOG_PROFILE="quiet").stdout == "10\n"


def test_on_a_terminal_no_record_lands_in_the_leads_bar(job):
    script = job.script(
        """
        import time, tqdm
        rank = os.environ["RANK"]
        open(f"ready{rank}", "w")
        while not all(os.path.exists(f"ready{rank}") for rank in range(3)):
            time.sleep(0.01)
        for epoch in tqdm.trange(4, desc="outer", mininterval=0):
            for step in tqdm.trange(10, desc="inner", mininterval=0, leave=False):
                log.error("rank %s at %d.%d", rank, epoch, step)
                time.sleep(0.003)
        """
    )
    ranks = f"for r in 0 1 2; do RANK=$r LOCAL_RANK=$r WORLD_SIZE=3 {sys.executable} {script} & done; wait"
    data, lines = run_on_terminal(job, "sh", "-c", ranks, DISTLOG_PROFILE="default")
    assert data.count(b"inner") >= 40
    record = re.compile(r"\d\d:\d\d:\d\d\.\d{3} ERROR    \[rank (\d)\] app: rank \1 at \d\.\d")
    others = [line for line in lines if not record.fullmatch(line)]
    assert len(lines) - len(others) == 120
    assert len(others) == 2 and "showing rank 0 of 3" in others[0]
    assert re.fullmatch(r"outer: 100%\|\S+\| 4/4 \[.*\]", others[1])


def test_a_finished_bar_stays_when_a_record_comes_as_it_closes(job):
    script = job.script("""
        import tqdm
        class Interrupted(tqdm.tqdm):
            def display(self, *arguments, **options):
                super().display(*arguments, **options)
                if self.disable:
                    log.warning("closing")
        list(Interrupted(range(4), desc="done"))
    """)
    _, (_, record, bar) = run_on_terminal(job, sys.executable, script, DISTLOG_PROFILE="default")
    assert record.endswith("app: closing") and bar.startswith("done: 100%")


@pytest.mark.parametrize(("variables", "is_coloured"), [({}, True), ({"NO_COLOR": 1}, False)])
def test_a_terminal_gets_text_in_colour_unless_told_otherwise(job, variables, is_coloured):
    script = job.script("log.error('lost %s', 'shard', extra={'step': 3})")
    data, lines = run_on_terminal(
        job, sys.executable, script, DISTLOG_PROFILE="default", **as_rank(2), **variables
    )
    assert [line[13:] for line in lines] == ["ERROR    [rank 2] app: lost shard  step=3"]
    assert (b"\x1b[31m" in data) == is_coloured


def test_a_label_that_a_wrapper_masks_stays_out_of_the_verdict(job):
    script = job.script("""
        import tqdm
        class Masking:
            def write(self, text): return sys.__stderr__.write(text.replace("ACME", "***"))
            def __getattr__(self, name): return getattr(sys.__stderr__, name)
        sys.stderr = Masking()
        bar = tqdm.tqdm(total=17, initial=11, desc="reading ACME")
        os.abort()
    """)
    data, _ = run_on_terminal(job, "distlogcfg", "run", "--", sys.executable, script)
    assert b"progress bar stood at 11/17" in data and b"ACME" not in data


@needs("rich")
def test_richs_bars_become_records_in_a_batch_job(job):
    script = """
        from rich.progress import Progress, track
        with Progress() as bar:
            epoch, partial = bar.add_task("[red]Epoch 0", total=2), bar.add_task("Reading", total=9)
            bar.advance(epoch), bar.advance(epoch), bar.update(epoch, completed=2), bar.advance(partial, 4)
            bar.reset(epoch, description="Epoch 1"), bar.advance(epoch), bar.advance(task_id=epoch)
        log.info("%s", list(track(range(3), description="Items")))
    """
    result = job.two_ranks(script)
    bars = ["Epoch 0: 2/2", "Epoch 1: 2/2", "Reading: 4/9", "Items: 3/3"]
    assert (result.stdout, result.said("progress")) == ("", sorted((0, bar) for bar in bars))
    assert result.messages() == ["[0, 1, 2]"] and result.of("progress")[2]["total"] == 9
