"""`prints: log` takes the job's own console, and nobody's data."""

import sys

import pytest
from harness import as_rank

HIDDEN = {"DISTLOG_PROFILE": "rank0", **as_rank(1)}
LOGGED = {"DISTLOG_PROFILE": "all-ranks", **as_rank(1)}


def test_whole_lines_become_records_with_the_caller_of_print(job):
    result = job.python(
        """
        print("one", 2)
        print("half", end="")
        print(" and half\\nsecond")
        print()
        sys.stdout.write("unfinished")
        """,
        **LOGGED,
    )
    assert result.stdout == ""
    assert [
        (record["message"], record["caller"], record["level"], record["rank"])
        for record in result.of("stdout")
    ] == [
        ("one 2", "job.py:4", "INFO", 1),
        ("half and half", "job.py:5", "INFO", 1),
        ("second", "job.py:5", "INFO", 1),
        ("unfinished", "job.py:8", "INFO", 1),
    ]


def test_the_lead_prints_as_ever_and_default_touches_no_print(job):
    script = "print('result', sys.stdout is sys.__stdout__)"
    assert job.python(script, DISTLOG_PROFILE="rank0", **as_rank(0)).stdout == "result True\n"
    assert job.python(script, DISTLOG_PROFILE="default", **as_rank(1)).stdout == "result True\n"
    hidden = job.python(script, **HIDDEN)
    assert hidden.stdout == hidden.stderr == ""


def test_threads_do_not_mix_their_lines(job):
    result = job.python(
        """
        import threading
        sys.setswitchinterval(1e-6)
        for name in "abc":
            threading.Thread(target=lambda name=name: [print(name, name, i) for i in range(200)]).start()
        """,
        **LOGGED,
    )
    assert sorted(result.messages("stdout")) == sorted(
        f"{letter} {letter} {i}" for letter in "abc" for i in range(200)
    )


@pytest.mark.parametrize("how", ["print(traceback.format_exc())", "traceback.print_exc(file=sys.stdout)"])
def test_a_printed_traceback_is_an_error_and_never_hidden(job, how):
    result = job.python(f"import traceback\ntry: 1 / 0\nexcept Exception: {how}\nprint('routine')", **HIDDEN)
    [record] = result.records
    assert record["level"] == "ERROR"
    assert record["message"].startswith("Traceback") and record["message"].endswith("division by zero")


@pytest.mark.parametrize(
    "how",
    [
        "from rich.console import Console; Console(force_terminal=True).print_exception()",
        "print({'error': traceback.format_exc()})",
        "print('09:15:04 | ERROR    | main:7 - division by zero')",
        "print('ERROR: division by zero')",
    ],
)
def test_an_error_that_another_logger_prints_is_an_error_at_once(job, how):
    script = f"import traceback\ntry: 1 / 0\nexcept Exception: {how}\nprint('no ERROR here'); os._exit(0)"
    [record] = job.python(script, **HIDDEN).records
    assert record["level"] == "ERROR" and "division by zero" in record["message"]


def test_a_python_subprocess_whose_output_is_taken_gives_exactly_its_bytes(job):
    job.write("tool.py", "import sys; sys.stdout.write('a\\n\\n b')")
    result = job.python(
        """
        import subprocess
        tool = [sys.executable, "tool.py"]
        assert subprocess.check_output(tool) == b"a\\n\\n b"
        assert os.popen(" ".join(tool) + " | cat").read() == "a\\n\\n b"
        with open("out.txt", "w") as file:
            subprocess.run(tool, stdout=file, stderr=file)
        subprocess.run(tool)
        """,
        **HIDDEN,
    )
    assert (job.folder / "out.txt").read_text() == "a\n\n b"
    assert result.stdout == ""


def test_a_wrapper_script_gets_the_output_that_it_captures(job):
    job.write("count.py", "print(42)")
    wrapper = (
        'N=$(python count.py); echo "N=$N"; python count.py >n.txt; python count.py | cat; python count.py'
    )
    result = job.run("bash", job.write("wrapper.sh", f"{wrapper}; true"), **HIDDEN)
    assert (result.stdout, (job.folder / "n.txt").read_text()) == ("N=42\n42\n", "42\n")


def test_redirect_stdout_dash_c_and_the_repl_are_left_alone(job):
    job.python(
        """
        import contextlib, io
        with contextlib.redirect_stdout(io.StringIO()) as taken:
            print("data")
        assert taken.getvalue() == "data\\n"
        os.dup2(os.open("moved.txt", os.O_WRONLY | os.O_CREAT), 1)
        print("moved")
        """,
        **HIDDEN,
    )
    assert (job.folder / "moved.txt").read_text() == "moved\n"
    assert job.run(sys.executable, "-c", "print(1)", **HIDDEN).stdout == "1\n"
    assert job.run(sys.executable, "-i", "-q", input="1 + 1\n", **HIDDEN).stdout == "2\n"


def test_stdout_keeps_its_interface(job):
    result = job.python(
        """
        import io
        assert sys.stdout is sys.__stdout__ and type(sys.stdout) is io.TextIOWrapper
        assert (sys.stdout.fileno(), sys.stdout.isatty()) == (1, False)
        sys.stdout.reconfigure(encoding="latin-1")
        assert sys.stdout.encoding == "latin-1"
        sys.stdout.buffer.write(b"bytes\\n")
        """,
        **HIDDEN,
    )
    assert result.stdout == "bytes\n"


def test_a_debugger_and_a_question_stay_visible_on_any_rank(job):
    result = job.python(
        "print('Go on?', end=' '); input('[y/n] '); answer = 41; breakpoint()\nprint('hidden')",
        input="y\np answer + 1\nprint('from the prompt')\nc\n",
        **HIDDEN,
    )
    assert result.stdout.startswith("Go on? [y/n] ")
    assert result.stdout.endswith("(Pdb) 42\n(Pdb) from the prompt\n(Pdb) ")


def test_printed_trouble_shows_from_any_rank_and_collapses(job):
    result = job.python(
        "for _ in 'ab': print('Loss is nan'), print('Error: lost'), print('error_rate=0')", **HIDDEN
    )
    found = [(record["level"], record["message"]) for record in result.records]
    assert found == [("WARNING", "Loss is nan"), ("ERROR", "Error: lost"), ("ERROR", "Error: lost")]


def test_a_shown_print_stays_as_it_is_and_is_in_the_file_too(job):
    script = "print('iter 1: loss', 0.5); print('debug: x'); print('saving', end='', flush=True); os._exit(0)"
    result = job.python(script, DISTLOG_PROFILE="cluster", **as_rank(0))
    assert (result.stdout, result.of("stdout")) == ("iter 1: loss 0.5\ndebug: x\nsaving", [])
    assert job.filed("stdout") == [["iter 1: loss 0.5", "debug: x", "saving"]]


@pytest.mark.parametrize(("profile", "rank"), [("all-ranks", 1), ("all-json", 0)])
def test_a_print_that_calls_itself_debug_is_shown_and_filed_like_any_other(job, profile, rank):
    result = job.python("print('DEBUG: x')", DISTLOG_PROFILE=profile, DISTLOG_DIR="distlogs", **as_rank(rank))
    assert [result.messages("stdout")] == job.filed("stdout") == [["DEBUG: x"]]


def test_a_hidden_flushed_part_is_in_the_file_and_a_redrawn_line_does_not_flood_it(job):
    script = "[print(f'\\r{step}%', end='', flush=True) for step in range(100)]"
    job.python(
        script, "print('\\na', end='', flush=True); os._exit(0)", DISTLOG_PROFILE="cluster", **as_rank(1)
    )
    [(first, _, last)] = job.filed("stdout")
    assert (first, last) == ("0%", "a")


def test_a_lone_scripts_prints_are_filed_from_a_batch_log_and_not_from_a_pipe(job):
    script = job.script("print('result')")
    assert job.run(sys.executable, script, DISTLOG_PROFILE="cluster").stdout == "result\n" and not job.files()
    job.run("sh", "-c", f"{sys.executable} {script} > job.out 2>&1", DISTLOG_PROFILE="cluster")
    assert job.filed("stdout") == [["result"]]


def test_an_unfinished_line_takes_nothing_from_a_later_redirection(job):
    script = """
        sys.stdout.write("saving")
        os.dup2(os.open("data", os.O_WRONLY | os.O_CREAT), 1)
        print()
        print("row")
    """
    job.python(script, **HIDDEN)
    assert (job.folder / "data").read_text() == "\nrow\n"


@pytest.mark.parametrize("profile", ["rank0", "quiet", "cluster", "live", "all-json"])
@pytest.mark.parametrize(
    ("rank", "target", "count"), [(0, "train", 1), (0, "_worker_loop", 0), (1, "train", 0)]
)
def test_the_leads_children_print_unless_they_are_dataloader_workers(job, profile, rank, target, count):
    script = f"""
        import multiprocessing
        def {target}(worker_id):
            print("epoch 1")
        multiprocessing.get_context("fork").Process(target={target}, args=[0]).start()
    """
    result = job.python(script, DISTLOG_PROFILE=profile, **as_rank(rank))
    assert (result.stdout + result.stderr).count("epoch 1") == count


def test_ranks_that_pipe_both_streams_into_tee_say_things_once(job):
    job.script("logging.basicConfig(stream=sys.stdout, level=20); log.info('routine'); print('printed')")
    command = "bash", "-c", "python job.py 2>&1 | tee log"
    lead, other = (job.run(*command, DISTLOG_PROFILE="rank0", **as_rank(rank)).stdout for rank in range(2))
    assert (lead.count("routine"), lead.count("printed"), other) == (1, 1, "")


@pytest.mark.parametrize(
    "command", ['echo "$({})"', "{} | cat", "{} | tee log | cat", 'echo "$({} | tee log)"']
)
def test_both_streams_in_any_other_pipe_keep_their_prints_and_hide_routine_records(job, command):
    job.script("logging.basicConfig(stream=sys.stdout, level=20); log.info('routine'); print(42)")
    assert job.run("bash", "-c", command.format("python job.py 2>&1"), **HIDDEN).stdout == "42\n"


def test_an_empty_array_can_be_written_to_stdout(job):
    source = "import ctypes; print(sys.stdout.buffer.write((ctypes.c_char * 3 * 0)()))"
    assert job.python(source, DISTLOG_PROFILE="cluster", **as_rank(0)).stdout == "0\n"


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
    assert "".join(line for line in ours.splitlines(True) if not line.startswith("{")) == stock
    filed = [record for record in [*job.files().values()][-1] if record["logger"] == "stderr"]
    assert [(record["level"], record["message"].splitlines()[-1]) for record in filed] == [
        *(("INFO", "a note"), ("ERROR", "Error: two"), ("INFO", "lines")),
        *(("ERROR", "KeyError: 'key'"), ("INFO", "the reason")),
    ]
    assert filed[0]["caller"].startswith("job.py:") and filed[3]["message"].startswith("Traceback")


KEY = "0a1b2c3d4e" * 4


def test_a_print_that_is_shown_is_masked(job):
    script = f"""
        import argparse
        print(argparse.Namespace(wandb_key="{KEY}")), print("api_key:", "{KEY}", "ok", file=sys.stderr)
        print("-----BEGIN " + "PRIVATE KEY-----\\n{KEY}\\n-----END PRIVATE KEY-----")
    """
    result = job.python(script, DISTLOG_PROFILE="cluster", **as_rank(0))
    assert result.stdout.startswith("Namespace(wandb_key='***')\n") and "api_key: *** ok\n" in result.stderr
    assert KEY not in result.stdout + result.stderr + str(job.files())
