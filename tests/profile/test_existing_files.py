"""The logging files that ops already have, each beside a run in which stock logging loads it."""

import shutil
import sys

import pytest
from harness import as_rank, parse, strict

STOCK = """
    import logging.config, yaml
    path = os.environ["CONFIG"]
    if path.endswith(".yaml"):
        logging.config.dictConfig({**yaml.safe_load(open(path)), "disable_existing_loggers": False})
    elif path.endswith(".toml"):
        toml = __import__("tomllib" if sys.version_info >= (3, 11) else "tomli")
        logging.config.dictConfig(toml.loads(open(path).read()))
    else:
        logging.config.fileConfig(path, {"here": os.getcwd()}, disable_existing_loggers=False)
"""
PROGRAM = """
    import warnings
    if "CONFIG" in os.environ:
        import stock
    for name in ("", "app", "app.data", "app.quiet", "audit", "other"):
        for level in (10, 20, 30, 40):
            logging.getLogger(name).log(level, "said by %r at %d", name, level)
    try:
        1 / 0
    except ZeroDivisionError:
        logging.getLogger("other").exception("caught")
"""
WARN = """
    library = logging.getLogger("library")
    library.addHandler(logging.StreamHandler())
    library.propagate, library.level = False, logging.WARNING
    library.warning("from its own handler")
    warnings.warn("old option")
    raise KeyError(3)
"""
PARTS = """
    import json, logging, logging.handlers
    class Everything(logging.Formatter):
        def format(self, record):
            return json.dumps([record.getMessage(), *(name for name in vars(record) if name.startswith("_"))])
    class NoData(logging.Filter):
        def filter(self, record):
            return record.name != "app.data"
    class Masking(logging.Filter):
        def filter(self, record):
            record.msg = record.msg.replace("said", "XXX")
            return True
    class Printing(logging.Handler):
        def __init__(self, target=None):
            super().__init__()
            self.target = target
        def emit(self, record):
            print(self.target, self.format(record), file=__import__("sys").stderr)
    class OnlyArgs(logging.FileHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments)
    class Rotating(logging.handlers.RotatingFileHandler):
        def __init__(self, filename, *arguments, **keywords):
            super().__init__(f"{filename}.log", *arguments, **keywords)
"""
HEAD = "version: 1\nformatters: {brief: {format: '%(name)s %(levelname)s %(message)s'}}\n"
INI = """
[app:main]
port = %(http_port)s
[loggers]
keys = root, data, audit
[handlers]
keys: out, file, buffer, own, memory
[formatters]
keys = brief, dollar
[logger_root]
level = INFO
handlers = buffer
[logger_data]
level = DEBUG
handlers = out,own
qualname = app.data
[logger_audit]
handlers = out, memory
qualname = audit
propagate = 0
[handler_out]
class = StreamHandler
level = NOTSET
formatter = dollar
args = (sys.stdout,)  # a comment
[handler_file]
class = handlers.RotatingFileHandler
formatter = brief
args = (os.path.join('%(here)s', 'all.log'), 'a',
        10 * 1024 * 1024)
kwargs = {'backupCount': 2}
[handler_buffer]
class = handlers.MemoryHandler
args = (3, ERROR)
target = file
[handler_own]
class = parts.Rotating
args = ['own', 'w']
[handler_memory]
class = StreamHandler
args = (io.StringIO(),)
[formatter_brief]
format = %(name)s %(levelname)-5.5s %(message)s
datefmt =
[formatter_dollar]
format = ${levelname}: $message
style = $
"""
TOML = """
version = 1
disable_existing_loggers = false
filters.no_data."()" = "parts.NoData"
formatters.brief = {format = "{name} {levelname} {message}", style = "{"}
root = {level = "INFO", handlers = ["file"]}
[handlers.file]
class = "logging.handlers.RotatingFileHandler"
filename = "all.log"
maxBytes = 1_048_576
filters = ["no_data"]
[handlers.out]
class = "logging.StreamHandler"
stream = "ext://sys.stdout"
formatter = "brief"
[loggers]
"app.data" = {level = 10, handlers = ["out"], propagate = false}
"""
FILES = {
    "no-root.yaml": HEAD
    + """
handlers: {out: {class: logging.StreamHandler, stream: "ext://sys.stdout", formatter: brief, level: INFO}}
loggers:
  app: {handlers: [out], level: DEBUG, propagate: false}
  app.quiet: {propagate: false}
""",
    "only-files.yaml": HEAD
    + """
sizes: {large: 1_048_576}
filters: {no_data: {(): parts.NoData}}
handlers:
  file: {class: logging.handlers.RotatingFileHandler, filename: all.log, maxBytes: "cfg://sizes.large"}
  buffer: {class: logging.handlers.MemoryHandler, capacity: 1_000, target: file, filters: [no_data]}
  unused: {class: logging.FileHandler, filename: unused.log}
root: {level: ERROR, handlers: [buffer], comment: ignored}
loggers: {app: {level: INFO, propagate: "no"}}
""",
    "own-formatter.yaml": """
version: 1
formatters: {all: {(): parts.Everything}}
handlers: {file: {class: logging.FileHandler, filename: all.log, mode: w, formatter: all}}
root: {level: NOTSET, handlers: [file]}
""",
    "buffered-console.yaml": """
version: 1
filters: {mine: {name: app}, masking: {(): parts.Masking}}
handlers:
  file: {class: logging.FileHandler, filename: all.log}
  err: {class: logging.StreamHandler, filters: [mine]}
  buffer: {class: logging.handlers.MemoryHandler, capacity: 1, target: err, filters: [masking]}
root: {level: ERROR, handlers: [buffer, file]}
""",
    "site.toml": TOML,
    "site.ini": INI,
    "odd-classes.ini": INI.replace(
        "parts.Rotating\nargs = ['own',", "parts.OnlyArgs\nargs = ['own.log',"
    ).replace("StreamHandler\nargs = (io.StringIO(),)", "parts.Printing\nargs = [(1, 2)]"),
}


def outputs(job, name, *more, **variables):
    """What the program writes anywhere. Its logs are then removed."""
    job.write(name, FILES[name]), job.write("parts.py", PARTS), job.script(STOCK, name="stock.py")
    result = job.python(PROGRAM, *more, code=None, **variables)
    written = {path.name: path.read_text() for path in job.folder.glob("*.log")}
    for path in job.folder.glob("*.log"):
        path.unlink()
    return {"stdout": result.stdout, "stderr": result.stderr, **written}


@pytest.mark.parametrize("name", FILES)
def test_the_lead_gets_what_stock_logging_gives_and_other_ranks_its_warnings(job, name):
    stock = outputs(job, name, CONFIG=name)
    assert "at 40" in "".join(stock.values())
    assert outputs(job, name, DISTLOG_PROFILE=name) == stock
    assert outputs(job, name, DISTLOG_PROFILE=name, CONFIG=name) == stock  # the program loads it too
    serious = {
        key: "".join(line for line in text.splitlines(True) if "at 10" not in line and "at 20" not in line)
        for key, text in stock.items()
    }
    assert outputs(job, name, DISTLOG_PROFILE=name, **as_rank(1)) == serious
    assert outputs(job, name, DISTLOG_PROFILE=name, CONFIG=name, **as_rank(1)) == serious


@pytest.mark.parametrize("name", FILES)
def test_a_librarys_warning_a_python_warning_and_a_crash_reach_the_console_as_without_us(job, name):
    stock = outputs(job, name, WARN, CONFIG=name)["stderr"]
    assert "UserWarning: old option" in stock and stock.endswith("KeyError: 3\n")
    assert outputs(job, name, WARN, DISTLOG_PROFILE=name)["stderr"] == stock


@pytest.mark.parametrize("name", ["no-root.yaml", "only-files.yaml", "site.ini"])
def test_the_rendered_dict_gives_stock_logging_the_same_lines(job, name):
    stock = outputs(job, name, CONFIG=name)
    # An object as an argument has no form in a dictConfig.
    job.write(name, FILES[name].replace("io.StringIO()", "None").replace("out, memory", "out"))
    job.write("rendered.yaml", job.cli("render", name).stdout)
    assert outputs(job, name, CONFIG="rendered.yaml") == stock


@pytest.mark.parametrize("name", ["no-root.yaml", "odd-classes.ini"])
def test_a_later_profiles_console_takes_the_place_of_the_files(job, name):
    found = outputs(job, name, DISTLOG_PROFILE=f"{name},cluster", **as_rank(0))
    messages = [record["message"] for record in parse(found["stderr"])]
    assert found["stdout"] == "" and messages.count("said by 'app.data' at 20") == 1
    assert len(messages) == len(set(messages))


def test_check_and_explain_evaluate_no_args_and_a_job_does(job):
    path = job.write("a.conf", INI.replace("io.StringIO()", "open('evaluated', 'w')"))
    job.write("parts.py", PARTS)
    for command in (["check"], ["check", "--import"], ["explain"], ["env"]):
        job.cli(*command, "a.conf")
    assert strict(job.cli("explain", path, "--json").stdout)["handlers"]["out"]["level"] == "OFF"
    assert {path.name for path in job.folder.iterdir()} <= {"a.conf", "parts.py", "__pycache__"}
    job.python("", DISTLOG_PROFILE="a.conf")
    assert (job.folder / "evaluated").exists()


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("(3, ERROR)", "(3, ERROR", "a.ini:32: error: [handler_buffer] SyntaxError"),
        ("%(here)s", "%(logdir)s", "a.ini:26: error: [handler_file] needs %(logdir)s"),
        ("[logger_audit]", "[logger_other]", "has no section [logger_audit]"),
        ("qualname = audit", "", "a.ini:17: error: [logger_audit] needs 'qualname'"),
        ("level = DEBUG", "level = DEBG", "a.ini:13: error: loggers.app.data.level: 'DEBG' is not a level"),
        ("target = file", "target = flie", "names 'flie', which is not under handlers"),
        ("style = $", "style = $\nstyle = %", "option 'style' in section 'formatter_dollar' already exists"),
    ],
)
def test_a_mistake_in_a_fileconfig_file_is_named(job, old, new, said):
    assert said in job.cli("check", job.write("a.ini", INI.replace(old, new)), code=2).stdout


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_a_fileconfig_file_as_people_save_it(job, encoding, newline):
    clean = job.cli("explain", job.write("a.ini", INI), DISTLOG_RUN_ID="a").stdout
    (job.folder / "a.ini").write_bytes(INI.replace("\n", newline).encode(encoding))
    assert job.cli("explain", job.folder / "a.ini", DISTLOG_RUN_ID="a").stdout == clean


def test_a_toml_file_as_windows_saves_it(job):
    clean = job.cli("render", job.write("a.toml", TOML)).stdout
    (job.folder / "a.toml").write_bytes(TOML.replace("\n", "\r\n").encode("utf-8-sig"))
    assert job.cli("render", "a.toml").stdout == clean


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"all.log"', "all.log", "invalid TOML: Invalid value (at line 9, column 12)"),
        ('"INFO"', '"INF"', "a.toml['root']['level']: error: root.level: 'INF' is not a level"),
        ("1_048_576", "[" * 5000, "nesting passes the limit"),
    ],
    ids=["syntax", "value", "depth"],
)
def test_a_mistake_in_a_toml_file_is_named(job, old, new, said):
    assert said in job.cli("check", job.write("a.toml", TOML.replace(old, new)), code=2).stdout


QUEUE = (
    HEAD
    + """
handlers:
  err: {class: logging.StreamHandler, formatter: brief, level: WARNING}
  file: {class: logging.FileHandler, filename: all.log, formatter: brief}
  queue: {class: logging.handlers.QueueHandler, handlers: [err, file], respect_handler_level: true}
root: {level: INFO, handlers: [queue]}
"""
)


@pytest.mark.parametrize(
    "set_up",
    [
        "",
        "logging.getHandlerByName('queue').listener.start()",
        "import stock; logging.getHandlerByName('queue').listener.start()",
        "from logging import config; config.dictConfig({'version': 1}); logging.getHandlerByName('err').name",
    ],
)
def test_a_queue_with_handlers_delivers_from_python_312_and_is_refused_before(job, set_up):
    path = job.write("queue.yaml", QUEUE)
    if sys.version_info < (3, 12):
        assert "needs Python 3.12" in job.cli("check", path, code=2).stdout
        return
    job.script(STOCK, name="stock.py")
    script = "log.info('a'); log.warning('b'); os._exit(0)"
    assert job.python(set_up, script, DISTLOG_PROFILE=path, CONFIG=path).stderr == "app WARNING b\n"
    assert (job.folder / "all.log").read_text() == "app INFO a\napp WARNING b\n"


@pytest.mark.parametrize("home", ["project", "ops"])
def test_a_class_beside_the_script_or_the_profile_works_also_in_a_spawned_child(job, without_torch, home):
    job.write(f"{home}/parts.py", PARTS)
    profile = job.write("ops/site.yaml", FILES["own-formatter.yaml"])
    script = """
        import multiprocessing
        if __name__ == "__main__":
            print(sys.path)
            child = multiprocessing.get_context("spawn").Process(target=log.error, args=["from child"])
            child.start(), child.join()
    """
    command = sys.executable, job.script(script, name="project/train.py")
    result = job.run(*command, DISTLOG_PROFILE=profile)
    assert (result.stdout, result.stderr) == (job.run(*command).stdout, "")
    assert (job.folder / "all.log").read_text() == '["from child"]\n'
    job.cli("check", "--import", profile, cwd=job.folder / "project")
    shutil.rmtree(job.folder / home / "__pycache__", ignore_errors=True)
    (job.folder / home / "parts.py").unlink()
    for command in (["check", "--import", profile], ["doctor"]):
        assert "beside the script" in job.cli(*command, code=None, DISTLOG_PROFILE=profile).stdout


@pytest.mark.parametrize("module", ["job", "__main__"])
def test_a_class_in_the_script_itself_is_refused_and_the_script_runs_once(job, module):
    path = job.write("site.yaml", FILES["own-formatter.yaml"].replace("parts", module))
    result = job.python(PARTS, "print('ran')", DISTLOG_PROFILE=path)
    assert result.stdout == "ran\n" and "DISTLOG_PROFILE is ignored" in result.stderr
    assert "move it to a module" in (result.stderr if module == "job" else job.cli("check", path).stdout)


def test_a_misspelt_key_that_stock_logging_ignores_is_a_warning(job):
    path = job.write("a.yaml", "version: 1\nloggers:\n  a: {propogate: no}")
    assert "a.yaml:3: warning: 'propogate' is ignored; did you mean" in job.cli("check", path).stdout


def test_a_filter_that_nothing_uses_is_a_warning(job):
    path = job.write("a.yaml", "dictconfig: {filters: {mine: {name: app}}}")
    assert "a.yaml:1: warning: nothing uses the filter 'mine'" in job.cli("check", path).stdout
    path = job.write("a.yaml", "dictconfig: {filters: {mine: {name: app}}}\nrules: [{file: {filters: mine}}]")
    assert job.cli("check", path).stdout == f"{path}: ok\n"


def test_explain_says_that_a_plain_file_shows_repeats_and_whose_variable_won(job):
    def row(profile, name, **variables):
        lines = job.cli("explain", profile, **variables).stdout.splitlines()
        return next(" ".join(line.split()) for line in lines if line.split()[0] == name)

    assert "all shown" in row(job.write("a.yaml", FILES["no-root.yaml"]), "repeats")
    assert "held back for 60 s" in row("a.yaml,cluster", "repeats")
    assert "INFO (the user's)" in row("default", "NCCL_DEBUG", NCCL_DEBUG="INFO")
    assert "WARN (the profile's default" in row("default", "NCCL_DEBUG")
    assert "WARN (set by the profile, over the user's INFO)" in row("quiet", "NCCL_DEBUG", NCCL_DEBUG="INFO")


def test_an_error_that_the_files_handler_cannot_format_is_not_lost(job):
    path = job.write("a.ini", INI.replace("${levelname}", "${absent}"))
    job.write("parts.py", PARTS)
    lines = job.python("logging.getLogger('audit').error('broken')", DISTLOG_PROFILE=path).stderr.splitlines()
    assert lines.count("broken") == 1 and "cannot write to handler 'out'" in lines[0]


def test_a_handler_that_prints_for_itself_shows_a_crash_and_a_warning_once(job):
    job.write("parts.py", PARTS)
    path = job.write(
        "a.yaml", "version: 1\nhandlers: {own: {class: parts.Printing}}\nroot: {handlers: [own]}"
    )
    stderr = job.python("import warnings", WARN, code=1, DISTLOG_PROFILE=path).stderr
    assert [stderr.count(text) for text in ("Traceback", "old option", "own handler")] == [1, 1, 1]
