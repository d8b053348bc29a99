"""What is not the job's console stays as it would be without a profile. Each case runs beside such a run."""

import sys

import pytest
from harness import as_rank, needs, parse

TOOL = """
    import warnings
    logging.basicConfig(level=logging.DEBUG, format="%(levelname)s %(message)s")
    log.debug("detail"), log.info("routine"), log.warning("again"), log.warning("again"), print("result")
    logging.getLogger("library").propagate = False
    logging.getLogger("library").error("by the last resort"), warnings.warn("old")
    import tqdm
    list(tqdm.trange(2, bar_format="{n}/{total}", mininterval=0))
    raise KeyError(3)
"""
ON_STDOUT = "version: 1\nhandlers: {out: {class: logging.StreamHandler, stream: ext://sys.stdout}}\n"
ON_STDOUT += "root: {level: INFO, handlers: [out]}"


def both(job, script, profile="cluster", **variables):
    """What the script prints with no profile, and with one."""
    path = job.script(script)
    return [
        job.run(sys.executable, path, DISTLOG_PROFILE=name, **variables).stdout for name in (None, profile)
    ]


@pytest.mark.parametrize("variables", [{}, as_rank(0)])
def test_under_a_logging_file_a_captured_subprocess_gives_the_same_bytes(job, variables):
    job.script(TOOL, name="tool.py"), job.write("plain.yaml", ON_STDOUT)
    script = """
        import subprocess
        done = subprocess.run([sys.executable, "tool.py"], capture_output=True)
        os.write(1, b"|".join([done.stdout, done.stderr]))
    """
    stock, ours = both(job, script, "plain.yaml", **variables)
    assert ours == stock
    assert all(text in stock for text in ("DEBUG detail", "last resort", "2/2", "KeyError: 3"))


def test_a_sweeps_trials_keep_their_own_logs_and_the_run_folder_has_a_copy(job):
    job.script(TOOL, name="trial.py")
    script = """
        import subprocess
        with open("trial.log", "w") as file:
            subprocess.run([sys.executable, "trial.py"], stdout=file, stderr=subprocess.STDOUT)
        os.write(1, open("trial.log", "rb").read())
    """
    stock, ours = both(job, script)
    assert ours == stock and job.filed() == [["routine", "again", "again"]]


@needs("torch")
def test_the_program_that_a_wrapper_starts_says_what_its_rank_would(job):
    job.script("log.info('routine'), print('printed'), log.error('broken')", name="real.py")
    wrapper = "import subprocess; subprocess.run([sys.executable, 'real.py'])"
    result = job.torchrun(wrapper, ranks=2, DISTLOG_PROFILE="cluster")
    assert (result.said(), result.stdout) == ([(0, "broken"), (0, "routine"), (1, "broken")], "printed\n")
    assert job.report("distlogs")["status"] == "finished"


THEIR_TESTS = """
    import time, warnings, click, click.testing, pytest
    from unittest import mock

    @pytest.fixture(params=["capsys", "capfd"])
    def output(request, monkeypatch):
        capture = request.getfixturevalue(request.param)
        monkeypatch.setattr(log, "propagate", False), monkeypatch.setattr(log, "handlers", [])
        return lambda: tuple(capture.readouterr())

    def test_last_resort(output):
        log.handlers.clear()
        log.info("routine"), log.warning("unusual"), print("result")
        assert output() == ("result\\n", "unusual\\n")

    def test_own_handler(output, caplog):
        log.addHandler(logging.StreamHandler()), caplog.set_level(logging.INFO, "app")
        log.info("routine"), log.error("broken")
        assert output() == ("", "routine\\nbroken\\n")

    def test_click(monkeypatch):
        monkeypatch.setattr(logging.root, "handlers", [])
        @click.command()
        def main():
            log.info("routine"), log.error("broken"), click.echo("result")
        assert click.testing.CliRunner().invoke(main).output == "broken\\nresult\\n"

    def test_mocked_stream(monkeypatch):
        with mock.patch("sys.stderr") as stream:
            log.info("routine")
        stream.write.assert_not_called()

    def test_mocked_clocks():
        with mock.patch("time.time", side_effect=[1.0, 3.0]), mock.patch("time.monotonic", side_effect=[5.0]):
            start = time.time()
            log.info("routine %s", [1]), print("printed")
            assert (time.time() - start, time.monotonic()) == (2, 5)
"""


@pytest.mark.parametrize("capture", ["fd", "sys", "no"])
@pytest.mark.parametrize("profile", ["off", "cluster"])
def test_tests_that_assert_on_their_own_output_pass(job, capture, profile):
    path = job.script(THEIR_TESTS, name="test_theirs.py")
    chosen = ["-k", "not capfd"] if capture != "fd" else []
    command = [sys.executable, "-m", "pytest", f"--capture={capture}", *chosen, path]
    assert " passed" in job.run(*command, DISTLOG_PROFILE=profile, PYTEST_DISABLE_PLUGIN_AUTOLOAD=1).stdout


def test_a_mocked_clock_gives_us_no_value_and_the_program_the_same(job):
    script = """
        import time
        from unittest import mock
        logging.basicConfig()
        with mock.patch("time.time", side_effect=map(float, range(9))), mock.patch("time.time_ns", lambda: 5):
            log.info("routine"), log.warning("unusual")
            os.write(1, b"%d" % time.time())
    """
    stock, ours = both(job, script, **as_rank(0))
    assert ours == stock and job.filed() == [["routine", "unusual"]]
    assert not any(record["time"].startswith("1970") for record in job.files()["rank00000"])


def test_a_process_that_logs_nothing_does_not_open_the_profiles_file(job):
    handler = "{class: logging.FileHandler, filename: own.log, mode: w}"
    path = job.write("p.yaml", f"version: 1\nhandlers: {{own: {handler}}}\nroot: {{handlers: [own]}}")
    job.run(sys.executable, "-c", "pass", DISTLOG_PROFILE=path)
    assert not (job.folder / "own.log").exists()
    for message in ("first run", "second run"):
        job.python(f"log.error({message!r})", DISTLOG_PROFILE=path)
    job.run(sys.executable, "-c", "pass", DISTLOG_PROFILE=path)
    assert job.read("own.log") == "second run\n"


def run_tool(job, shell, command, profile):
    tool = f"{sys.executable} " + str(job.script("log.info('routine'), print(42), log.error('broken')"))
    return job.run(shell, "-c", command.format(tool), DISTLOG_PROFILE=job.write("p.yaml", profile))


@pytest.mark.parametrize(
    ("profile", "shell", "command"),
    [
        (ON_STDOUT, "sh", 'echo "$({})"'),
        (ON_STDOUT, "bash", 'echo "$({} | tail -n 5)"'),
        (ON_STDOUT, "bash", 'echo "$({}; true)"'),
        ("console: {stream: stdout}", "sh", 'echo "$({})"'),
        ("console: {stream: stdout}", "sh", "{} | cat"),
        ("console: {stream: stdout}", "sh", "{} > out; cat out"),
    ],
)
def test_a_tools_result_has_no_records_in_it(job, profile, shell, command):
    result = run_tool(job, shell, command, profile)
    assert result.stdout == "42\n" and "routine" in result.stderr and result.stderr.count("broken") == 1


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize("command", ["{} > out; cat out", "{} | tee log"])
def test_a_logging_files_handler_on_stdout_writes_there_also_when_it_is_redirected(job, shell, command):
    result = run_tool(job, shell, command, ON_STDOUT)
    assert (result.stdout, result.stderr) == ("routine\n42\nbroken\n", "")


def test_errors_under_a_frozen_clock_are_told_apart(job):
    script = """
        from unittest import mock
        (console := logging.StreamHandler()).addFilter(lambda record: True)
        logging.basicConfig(handlers=[logging.FileHandler("own.log"), console])
        with mock.patch("time.time", return_value=1.0), mock.patch("time.time_ns", return_value=1):
            for name in "aab":
                log.error(name)
    """
    assert job.python(script, DISTLOG_PROFILE="cluster").messages() == list("aab")


def test_a_logger_that_is_enabled_again_after_a_dictconfig_logs_again(job):
    script = """
        import logging.config
        handlers = {"own": {"class": "logging.FileHandler", "filename": "own.log", "mode": "w"}}
        logging.config.dictConfig({"version": 1, "handlers": handlers, "root": {"handlers": ["own"]}})
        log.error("off"), print(log.disabled, log.isEnabledFor(50))
        log.disabled = False
        log.error("on"), print(open("own.log").read())
    """
    assert both(job, script) == ["True False\non\n\n"] * 2 and job.filed() == [["off", "on"]]


def test_reset_leaves_the_programs_handler(job):
    script = (
        "from distlogcfg import apply, reset; apply(), logging.basicConfig(), reset(), log.error('broken')"
    )
    assert job.python(script).stderr == "ERROR:app:broken\n"


@pytest.mark.parametrize("handler", ["expire", "functools.partial(expire)", "Timer().expire", "Timer()"])
def test_a_signal_handler_that_deletes_its_arguments_still_raises(job, handler):
    script = f"""
        import functools, signal
        def expire(signum, frame):
            del signum, frame
            raise TimeoutError
        class Timer:
            def expire(self, *arguments):
                del arguments
                raise TimeoutError
            __call__ = expire
            def __repr__(self):
                return signal.raise_signal(signal.SIGALRM) or "late"
        signal.signal(signal.SIGALRM, {handler})
        try:
            log.error("%r", Timer())
        except TimeoutError:
            print("raised")
    """
    assert job.python(script, DISTLOG_PROFILE="cluster").stdout == "raised\n"


def test_sys_exit_behaves_as_the_builtin(job):
    script = """
        import copy, pickle
        class Parser:
            exit = sys.exit
        try:
            Parser().exit(3)
        except SystemExit as leaving:
            print(leaving.code, pickle.loads(pickle.dumps(sys.exit)) is sys.exit is copy.deepcopy(sys.exit))
        print(sys.exit.__name__, sys.exit.__module__, repr(sys.exit), repr(input))
    """
    stock, ours = both(job, script)
    assert ours == stock and stock.startswith("3 True")


def test_a_program_that_calls_apply_gets_its_records_wherever_it_points_stderr(job):
    script = """
        import distlogcfg
        distlogcfg.apply(), os.dup2(os.open("own.log", os.O_WRONLY | os.O_CREAT), 2), log.info("routine")
    """
    job.python(script)
    assert parse(job.read("own.log"))[-1]["message"] == "routine"


def test_a_child_that_points_stderr_at_its_own_log_has_its_crash_there(job):
    script = """
        import multiprocessing
        def trial():
            sys.stderr = open("trial.log", "w")
            raise KeyError(3)
        child = multiprocessing.get_context("fork").Process(target=trial)
        child.start(), child.join()
        print(child.exitcode, open("trial.log").read().splitlines()[-1])
    """
    assert both(job, script) == ["1 KeyError: 3\n"] * 2


def test_a_logger_that_skips_frames_by_their_module_finds_the_caller(job):
    script = """
        class Skipping(logging.Logger):
            def findCaller(self, *_):
                frame = sys._getframe(1)
                while frame.f_globals["__name__"].startswith("logging"):
                    frame = frame.f_back
                return frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name, None
        logging.setLoggerClass(Skipping)
        logging.basicConfig(filename="own.log", filemode="w", format="%(filename)s:%(funcName)s")
        def train():
            logging.getLogger("new").error("x")
        train(), print(open("own.log").read().strip())
    """
    assert both(job, script) == ["job.py:train\n"] * 2


def test_a_warning_that_the_profile_hides_still_reaches_a_captured_stderr(job):
    script = """
        import contextlib, io
        with contextlib.redirect_stderr(io.StringIO()) as captured:
            log.warning("unusual")
        os.write(1, captured.getvalue().encode())
    """
    assert both(job, script, job.write("errors.yaml", "level: ERROR")) == ["unusual\n"] * 2
