"""The commands that check and explain profiles."""

import json
import sys
from importlib import metadata

import jsonschema
import pytest
import yaml
from harness import BIN, ROOT, as_rank, needs, strict

COMMANDS = ["profiles", "check", "explain", "render", "env", "schema", "doctor", "view", "report"]
SHIPPED = sorted(ROOT.glob("configs/**/*.yaml"))


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_an_example_in_its_help(job, command):
    assert f"distlogcfg {command}" in job.cli(command, "--help").stdout.partition("example:")[2]


def test_no_command_imports_torch(job):
    job.write("torch/__init__.py", "open('imported', 'w')")
    job.write("run.jsonl", "a line\n")
    for command in set(COMMANDS) - {"doctor"}:  # whose trial job does
        arguments = {"check": ["debug-rank0"], "view": ["run.jsonl"], "report": ["run.jsonl"]}
        job.cli(command, *arguments.get(command, []), PYTHONPATH=job.folder, CUDA_VISIBLE_DEVICES="")
    assert not (job.folder / "imported").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("explain quite", "did you mean 'quiet'?"),
        ("render --rank 8 --world-size 8", "rank 8 does not exist"),
        ("env --rank x", "'x' is not a whole number"),
        ("view nowhere", "nowhere does not exist"),
        ("view - --grep (", "not a regular expression"),
        ("view - --since yesterday", "not a time"),
        ("view - --ranks 1:3", "a range is written with a dash"),
        ("report .", "holds no log files"),
        ("report -", "holds no records"),
    ],
)
def test_bad_input_is_exit_2_and_names_the_cause(job, arguments, cause):
    result = job.cli(*arguments.split(), code=2)
    assert cause in result.stderr and "Traceback" not in result.stderr and result.stdout == ""


def test_profiles_lists_descriptions_files_and_what_shadows_what(job):
    own = job.write("site/quiet.yml", "description: Our own [red]quiet")
    lines = job.cli("profiles", DISTLOG_PATH=own.parent).stdout.splitlines()
    first, second = [line for line in lines if line.split()[0] == "quiet"]
    assert "Our own [red]quiet" in first and first.endswith(str(own))
    assert second.endswith(f"quiet.yaml (shadowed by {own})")
    assert len(lines) == 1 + 10 + 1


def test_check_reports_every_mistake_of_every_profile(job):
    path = job.write("bad.yaml", "levl: INFO\nlead: 1:30\nenv:\n  NCCL_DEBUG: DEBUG\nlead: 2\n")
    *mistakes, last = job.cli("check", path, "quiet", code=2).stdout.splitlines()
    assert [line.partition(": error: ")[0] for line in mistakes] == [f"{path}:{it}" for it in (1, 2, 4, 5)]
    assert last == "quiet: ok"


def test_check_warns_and_passes_and_neither_it_nor_explain_imports_or_creates(job):
    job.write("mine.py", "open('imported', 'w')")
    path = job.write(
        "site.yaml",
        """
        lead: 8
        dictconfig:
          handlers:
            mine: {class: mine.Handler, filename: all.log, mode: w}
        """,
    )
    lines = job.cli("check", path, "--world-size=8", PYTHONPATH=job.folder).stdout.splitlines()
    assert "rank 0 leads instead" in lines[0] and "put {rank} in its name" in lines[1]
    job.cli("explain", path, PYTHONPATH=job.folder)
    assert sorted(it.name for it in job.folder.iterdir()) == ["mine.py", "site.yaml"]
    resolved = job.cli("check", path, "--import", PYTHONPATH=job.folder, code=2)
    assert f"{path}:5: error: cannot import 'mine.Handler'" in resolved.stdout
    assert not (job.folder / "all.log").exists()


def test_check_sees_a_bare_variable_and_an_argument_that_a_handler_does_not_take(job):
    handler = "{class: logging.FileHandler, filename: a.log, levle: INFO}"
    path = job.write(
        "site.yaml", f"file: {{dir: $SCRATCH/logs}}\ndictconfig: {{handlers: {{own: {handler}}}}}"
    )
    warning, error = job.cli("check", path, "--import", code=2).stdout.splitlines()
    assert "write ${SCRATCH}" in warning and "takes no 'levle'; did you mean 'level'?" in error


def test_a_rank_keeps_the_launchers_world_size_and_what_is_missing_is_said(job):
    arguments = ["explain", ROOT / "configs/examples/pipeline.yaml", "--rank=3", "--json"]
    assert strict(job.cli(*arguments, **as_rank(0)).stdout)["is_lead"]
    assert "give --world-size" in job.cli(*arguments).stderr


def test_explain_gives_each_handler_of_a_plain_dictconfig_its_threshold(job):
    path = job.write(
        "ops.yaml",
        """
        version: 1
        handlers:
          out: {class: logging.StreamHandler, level: WARNING}
          audit: {class: logging.FileHandler, filename: "/logs/{rank}.log"}
        loggers: {audit: {level: DEBUG, handlers: [audit], propagate: no}}
        root: {level: INFO, handlers: [out]}
        """,
    )
    for logger, levels in (("app", ["WARNING", "OFF"]), ("audit.x", ["OFF", "DEBUG"])):
        handlers = strict(job.cli("explain", path, "--logger", logger, "--json").stdout)["handlers"]
        assert [it["level"] for it in handlers.values()] == levels
    assert "nothing from root, to /logs/0.log" in job.cli("explain", path).stdout


def test_explain_takes_a_starred_logger_and_mentions_torch_logs(job):
    arguments = ["explain", job.write("site.yaml", "loggers: {torch.*: ERROR}"), "--logger=torch._dynamo"]
    text = job.cli(*arguments, TORCH_LOGS="+dynamo").stdout
    assert "ERROR: `loggers` names 'torch'; but all that TORCH_LOGS=+dynamo asks for is shown" in text


def test_check_passes_every_shipped_profile(job):
    assert job.cli("check", *SHIPPED).stdout.splitlines() == [f"{path}: ok" for path in SHIPPED]


def test_explain_names_the_line_or_variable_that_decided_each_value(job):
    path = job.write("site.yaml", "loggers:\n  myapp: DEBUG\nrules:\n  - ranks: 3\n    env: {V: '{rank}'}\n")
    arguments = [path, "--rank=3", "--world-size=8", "--logger=myapp.data"]
    facts = strict(job.cli("explain", *arguments, "--json", DISTLOG_LEAD=3, DISTLOG_DIR="/logs").stdout)
    assert facts["lead"] == {"value": "3", "origin": "DISTLOG_LEAD"}
    assert facts["logger"]["console"] == {"value": "DEBUG", "origin": f"{path}:2"}
    assert facts["env"]["V"] == {"value": "3", "origin": f"{path}:5", "action": "set"}
    assert facts["file"]["path"]["origin"] == "DISTLOG_DIR"
    text = job.cli("explain", *arguments).stdout
    assert "WARNING: `other_ranks` holds it back" in text and "built-in default.yaml:5" in text
    worker = job.cli("explain", *arguments, "--role=worker", DISTLOG_LEAD=3).stdout
    assert "WARNING: `workers` holds it back" in worker


@pytest.mark.parametrize(
    ("arguments", "groups"),
    [
        (["rank0", "--world-size=1024"], ["0", "1-1023"]),
        ([ROOT / "configs/examples/pipeline.yaml", "--world-size=999999999"], ["0-999999997", "999999998"]),
        (
            [ROOT / "configs/examples/per-node.yaml", "--world-size=8", "--ranks-per-node=4"],
            ["0,4", "1-3,5-7"],
        ),
    ],
)
def test_explain_groups_ranks_by_treatment(job, arguments, groups):
    assert [it["ranks"] for it in strict(job.cli("explain", *arguments, "--json").stdout)["groups"]] == groups


def test_render_prints_a_dict_that_stock_dictconfig_takes(job):
    arguments = ["render", "quiet", "--rank=3", "--world-size=8"]
    config = strict(job.cli(*arguments).stdout)
    assert yaml.safe_load(job.cli(*arguments, "--yaml").stdout) == config
    result = job.python(
        f"import logging.config; logging.config.dictConfig({config}); log.info('no'); log.warning('yes')"
    )
    assert [(it["rank"], it["world_size"], it["message"]) for it in result.records] == [(3, 8, "yes")]


def test_env_prints_lines_that_a_shell_takes_safely(job):
    value = 'it\'s $(touch pwned) `touch pwned`\n"{rank}"'
    path = job.write("site.json", json.dumps({"extends": "quiet", "env": {"NOTE": value}}))
    script = f'eval "$(distlogcfg env {path} --rank 3)"; echo "$NCCL_DEBUG ${{TORCH_LOGS-gone}} $NOTE"'
    result = job.run("sh", "-c", script, NCCL_DEBUG="INFO", TORCH_LOGS="all")
    assert result.stdout == f"WARN gone {value.replace('{rank}', '3')}\n"
    assert not (job.folder / "pwned").exists()


def test_the_schema_takes_the_shipped_profiles_and_refuses_mistakes(job):
    schema = strict(job.cli("schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    for path in SHIPPED:
        validator.validate(yaml.safe_load(path.read_text()))
    validator.validate({"version": 1, "root": {"level": "INFO"}, "loggers": {"app": {"level": "INFO"}}})
    mistakes = ["levl: INFO", "level: loud", "rules: [{rank: 0}]", "lead: '1:3'", "loggers: {app: loud}"]
    assert [text for text in mistakes if validator.is_valid(yaml.safe_load(text))] == []


def test_doctor_says_what_it_found_and_from_which_variables(job):
    text = job.cli("doctor", **as_rank(1, TORCHELASTIC_RUN_ID="none")).stdout
    assert "torchrun" in text and "1 of 4, local rank 1, from RANK=1 LOCAL_RANK=1 WORLD_SIZE=4" in text
    assert f" installed for {sys.prefix}" in text and "No problems found" in text


@pytest.mark.parametrize(
    ("variables", "problem", "remedy"),
    [
        ({"NCCL_DEBUG": "INFO"}, "NCCL_DEBUG=INFO is exported", "DISTLOG_PROFILE=quiet"),
        ({"NCCL_DEBUG": "DEBUG"}, "not even warnings", "unset it"),
        ({"NCCL_CONF_FILE": "nccl.conf"}, "nccl.conf:2 sets NCCL_DEBUG=INFO", "remove that line"),
        ({"TORCH_LOGS": "+all"}, "every rank prints it", "a profile"),
        ({"TORCH_LOGS": ""}, "`import torch` would fail", "unset it"),
        pytest.param(
            {"TORCH_LOGS": "recompile"},
            "did you mean 'recompiles'?",
            "correct TORCH_LOGS",
            marks=needs("torch"),
        ),
        ({"NCCL_DEBUG": "ERROR"}, "only AMD's RCCL knows ERROR", "correct NCCL_DEBUG"),
        ({"DISTLOG_PROFLE": "quiet"}, "DISTLOG_PROFLE is not", "did you mean 'DISTLOG_PROFILE'?"),
        ({"DISTLOG_PROFILE": "quite"}, "did you mean 'quiet'?", "distlogcfg check"),
        ({"DISTLOG_DIR": "nccl.conf/logs"}, "cannot be written", "set DISTLOG_DIR"),
        ({"CUDA_VISIBLE_DEVICES": "0,1"}, "2 GPUs are visible to one process", "--nproc-per-node 2"),
    ],
)
def test_doctor_gives_each_problem_with_its_remedy(job, variables, problem, remedy):
    job.write("nccl.conf", "# site\nNCCL_DEBUG=INFO\n")
    lines = job.cli("doctor", code=1, **{"CUDA_VISIBLE_DEVICES": "", **variables}).stdout.splitlines()
    assert problem in lines[-2] and remedy in lines[-1] and lines[-3] == ""


def test_doctor_does_not_blame_what_the_profile_overrules(job):
    result = job.cli("doctor", DISTLOG_PROFILE="quiet", NCCL_DEBUG="INFO", CUDA_VISIBLE_DEVICES="")
    assert "No problems found" in result.stdout


def install_fake(job, package, version, **files):
    """Returns the variables under which it hides the real package."""
    job.write(f"fake/{package}-{version}.dist-info/METADATA", f"Name: {package}\nVersion: {version}\n")
    for name, text in files.items():
        job.write(f"fake/{name.replace('_DIR_', '/')}.py", text)
    return {"PYTHONPATH": job.folder / "fake", "CUDA_VISIBLE_DEVICES": ""}


def test_doctor_finds_a_torch_whose_warnings_are_not_records_and_one_that_is_too_old(job):
    escapes = """
        import logging, os
        logging.getLogger("torch._dynamo").handle = lambda record: os.write(2, record.msg.encode() + b"\\n")
    """
    loader = "def DataLoader(data, num_workers, worker_init_fn): return []"
    files = {"torch_DIR___init__": escapes, "torch_DIR_utils_DIR_data": loader}
    text = job.cli("doctor", code=1, **install_fake(job, "torch", "2.0.1", **files)).stdout
    assert "a warning from torch came out as raw text" in text and "from a worker arrived 0 times" in text
    assert "torch 2.0.1 is too old; distlogcfg needs 2.1" in text


def test_nccl_levels_that_only_some_libraries_have(job):
    path = job.write("site.yaml", "env: {NCCL_DEBUG: attn}")
    assert "warning: NCCL before 2.32 does not know ATTN" in job.cli("check", path).stdout
    old = install_fake(
        job, "nvidia_nccl_cu12", "2.27.5", nvidia_DIR___init__="", nvidia_DIR_nccl_DIR___init__=""
    )
    assert job.cli("env", path, **old).stdout == "export NCCL_DEBUG=WARN\n"
    assert "before 2.32" in job.cli("doctor", code=1, NCCL_DEBUG="ATTN", **old).stdout
    rocm = install_fake(job, "torch", "2.9.0", torch_DIR___init__="", torch_DIR_version="hip = '6.4'")
    assert job.cli("env", job.write("amd.yaml", "env: {NCCL_DEBUG: ERROR}"), **rocm).stdout.endswith(
        "=ERROR\n"
    )
    assert "RCCL" not in job.cli("doctor", code=None, NCCL_DEBUG="NONE", **rocm).stdout


def test_version(job):
    assert job.cli("--version").stdout == f"distlogcfg {metadata.version('distlogcfg')}\n"


def test_doctor_warns_when_the_python_on_the_path_is_another(job):
    job.run(sys.executable, "-m", "venv", "--without-pip", "other")
    said = job.run(BIN / "distlogcfg", "doctor", PATH=f"{job.folder}/other/bin:/usr/bin:/bin", code=1).stdout
    assert (
        f"the python on the PATH is {job.folder}/other/bin/python" in said and f"this checked {BIN}" in said
    )
