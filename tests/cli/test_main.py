"""What all commands share, and the small ones: `profiles`, `render`, `env` and `schema`."""

import json
from importlib import metadata

import jsonschema
import pytest
import yaml
from harness import ROOT, strict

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


def test_render_prints_a_dict_that_stock_dictconfig_takes(job):
    arguments = ["render", "quiet", "--rank=3", "--world-size=8"]
    config = strict(job.cli(*arguments).stdout)
    assert yaml.safe_load(job.cli(*arguments, "--yaml").stdout) == config
    result = job.python(
        f"import logging.config; logging.config.dictConfig({config}); log.info('no'); log.warning('yes')"
    )
    assert [(record["rank"], record["world_size"], record["message"]) for record in result.records] == [
        (3, 8, "yes")
    ]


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


def test_version(job):
    assert job.cli("--version").stdout == f"distlogcfg {metadata.version('distlogcfg')}\n"
