"""What every profile gathers with no thread and no process: stderr, a worker's stack, and rich's bars."""

import errno
import signal

import pytest
from harness import as_rank, needs


def test_what_python_writes_to_stderr_is_filed_and_the_console_shows_it_once(job):
    script = """
        import traceback
        print("a", "note", file=sys.stderr), sys.stderr.write("Error: two\\nlines\\n")
        try:
            {}["key"]
        except KeyError:
            traceback.print_exc()
        logging.basicConfig(), log.error("by a handler")
        sys.exit("the reason")
    """
    stock = job.python(script, code=1).stderr.replace("ERROR:app:by a handler\n", "")
    ours = job.python(script, code=1, DISTLOG_PROFILE="cluster", **as_rank(1)).stderr
    assert "".join(it for it in ours.splitlines(True) if not it.startswith("{")) == stock
    filed = [it for it in [*job.files().values()][-1] if it["logger"] == "stderr"]
    assert [(it["level"], it["message"].splitlines()[-1]) for it in filed] == [
        *(("INFO", "a note"), ("ERROR", "Error: two"), ("INFO", "lines")),
        *(("ERROR", "KeyError: 'key'"), ("INFO", "the reason")),
    ]
    assert filed[0]["caller"].startswith("job.py:") and filed[3]["message"].startswith("Traceback")


def test_a_printed_traceback_explains_a_failing_exit_and_an_interrupt_blames_nobody(job):
    script = "import traceback\ntry: {}['key']\nexcept KeyError: traceback.print_exc(), sys.exit(2)"
    job.python(script, code=2, DISTLOG_PROFILE="cluster", DISTLOG_DIR="a", **as_rank(0, 1))
    assert job.report("a", code=1)["first_failure"]["message"] == "KeyError: 'key'"
    job.python("raise KeyboardInterrupt", code=None, DISTLOG_PROFILE="cluster", **as_rank(0, 1))
    assert "Traceback" not in job.report(code=1)["summary"]


@pytest.mark.parametrize("profile", ["default", "all-ranks", "cluster"])
def test_a_print_that_is_shown_is_out_before_a_sigkill(job, profile):
    script, code = "print('iter 1: loss 2.5'), os.kill(os.getpid(), 9)", -signal.SIGKILL
    assert job.python(script, code=code, **as_rank(0)).stdout == ""
    result = job.python(script, code=code, DISTLOG_PROFILE=profile, **as_rank(0))
    assert "iter 1: loss 2.5" in result.stdout + result.stderr


def test_apply_keeps_the_order_of_prints_and_reset_gives_stdout_its_buffering_back(job):
    script = """
        import distlogcfg
        sys.stdout.buffer.write(b"before\\n"), distlogcfg.apply(), print("during")
        distlogcfg.reset(), print("after"), os._exit(0)
    """
    assert job.python(script, **as_rank(0)).stdout == "before\nduring\n"


@pytest.mark.parametrize(
    "write",
    [
        "print('a', flush=True)",
        "print('a', end='', flush=True)",
        "print('a'), sys.stdout.flush()",
        "[print('step') for _ in range(100_000)]",
        "print('a' * 500_000)",
        "sys.stdout.buffer.write(bytes(500_000))",
        "sys.stdout.reconfigure(line_buffering=True), print('a')",
    ],
)
@pytest.mark.parametrize("profile", [None, "default"])
def test_a_write_that_the_program_itself_asks_for_still_raises(job, write, profile):
    script = f"try: {write}\nexcept OSError as error: os._exit(error.errno)"
    with open("/dev/full", "w") as full:
        job.python(script, code=errno.ENOSPC, stdout=full, DISTLOG_PROFILE=profile, **as_rank(0))


def test_prints_that_a_full_disk_refused_come_out_in_order_when_there_is_room(job):
    script = """
        from resource import RLIM_INFINITY, RLIMIT_FSIZE, setrlimit
        setrlimit(RLIMIT_FSIZE, (6, RLIM_INFINITY)), print("one"), print("two"), print("three")
        setrlimit(RLIMIT_FSIZE, (RLIM_INFINITY, RLIM_INFINITY)), print("four")
    """
    with open(job.folder / "out", "w") as out:
        job.python(script, stdout=out, stderr=out, DISTLOG_PROFILE="default")
    assert job.read("out") == "one\ntwo\nthree\nfour\n"


@needs("torch")
@pytest.mark.core_torch
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_worker_that_segfaults_leaves_its_stack_and_report_quotes_the_line(job, method):
    script = f"""
        import ctypes, torch
        class Images(torch.utils.data.Dataset):
            def __len__(self):
                return 4
            def __getitem__(self, index):
                return ctypes.string_at(0)
        if __name__ == "__main__":
            list(torch.utils.data.DataLoader(Images(), num_workers=1, multiprocessing_context="{method}"))
    """
    result = job.python(script, code=1, DISTLOG_PROFILE="cluster", **as_rank(0, 1))
    assert "Unexpected segmentation fault encountered in worker" in result.stderr
    failure = job.report(code=1)["first_failure"]
    assert failure["cause"] == "worker-died" and "DataLoader worker" in failure["message"]
    assert any('job.py", line 9, in __getitem__' in it for it in failure["evidence"]), failure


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
    assert (result.stdout, result.said("progress")) == ("", sorted((0, it) for it in bars))
    assert result.messages() == ["[0, 1, 2]"] and result.of("progress")[2]["total"] == 9
