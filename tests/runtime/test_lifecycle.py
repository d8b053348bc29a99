"""What would make a new user turn it off again."""

import subprocess

import pytest
from harness import as_rank, needs

KEY = "0a1b2c3d4e" * 4
TEXT = {"DISTLOG_PROFILE": "site.yaml", "DISTLOG_FORMAT": "text"}
SITE = "extends: rank0\nfields: {team: vision}\nfile: {dir: kept}"


def test_a_print_that_is_shown_is_masked(job):
    script = f"""
        import argparse
        print(argparse.Namespace(wandb_key="{KEY}")), print("api_key:", "{KEY}", "ok", file=sys.stderr)
        print("-----BEGIN " + "PRIVATE KEY-----\\n{KEY}\\n-----END PRIVATE KEY-----")
    """
    result = job.python(script, DISTLOG_PROFILE="cluster", **as_rank(0))
    assert result.stdout.startswith("Namespace(wandb_key='***')\n") and "api_key: *** ok\n" in result.stderr
    assert KEY not in result.stdout + result.stderr + str(job.files())


def test_in_text_the_start_line_is_first_and_alone_has_the_fields_and_a_warning_has_its_place(job):
    job.write("site.yaml", SITE)
    script = "import warnings\nprint('hello'), warnings.warn('old'), log.info('\\x1b[1mLOAD\\x1b[0m REPORT')"
    lines = job.python(script, stderr=subprocess.STDOUT, **TEXT, **as_rank(0)).stdout.splitlines()
    assert "showing rank 0 of 4; the rest is in kept/" in lines[0] and lines[0].endswith("team=vision")
    assert [it.partition("] ")[2] or it for it in lines[1:]] == [
        *("hello", "py.warnings: job.py:4: old  category=UserWarning", "app: LOAD REPORT")
    ]


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"DISTLOG_PROFILE": "rank0"}, "showing rank 0 of 4; DISTLOG_PROFILE=all-ranks shows the rest"),
        (
            {"DISTLOG_LEAD": "0,3"},
            "showing ranks 0,3 of 4; the rest is in distlogs/7 (see `distlogcfg view`)",
        ),
        (
            {"DISTLOG_PROFILE": "all-ranks", "TZ": "JST-9"},
            "4 processes, ranks given by variables; times are UTC",
        ),
    ],
)
def test_the_first_line_says_what_is_hidden_and_how_to_see_it(job, variables, words):
    variables = {"DISTLOG_PROFILE": "live", "DISTLOG_FORMAT": "text", "DISTLOG_RUN_ID": 7, **variables}
    assert job.python("", **as_rank(0), **variables).stderr.endswith(f" distlogcfg: {words}\n")


@pytest.mark.parametrize("layout", ["json", "text"])
def test_an_exceptions_colours_are_dropped(job, layout):
    script = """
        error = ValueError(chr(27) + "[1mtrust" + chr(27) + "[0m the file")
        log.error("cannot load", exc_info=error)
        raise error
    """
    result = job.python(script, code=1, DISTLOG_PROFILE="rank0", DISTLOG_FORMAT=layout, **as_rank(0))
    assert result.stderr.count("ValueError: trust the file") == 3 and "[1m" not in result.stderr


@needs("torch")
def test_another_ranks_early_warning_does_not_precede_the_start_line(job):
    job.write("site.yaml", SITE)
    script = "import torch\nos.environ['RANK'] == '1' and log.warning('early')"
    first, second = job.torchrun(script, ranks=2, **TEXT).stderr.splitlines()
    assert "showing rank 0 of 2" in first and second.endswith("early")


@needs("torch")
def test_a_table_whose_rows_come_in_another_order_on_each_rank_is_shown_once(job):
    script = "rows = ['a | MISSING', 'b | MISSING'][:: 1 - 2 * int(os.environ['RANK'])]\n"
    script += "log.warning('REPORT\\n' + '\\n'.join(rows))"
    assert len(job.torchrun(script, ranks=2, DISTLOG_PROFILE="rank0").messages()) == 1


@pytest.mark.parametrize("command", ["report", "view", "runs"])
def test_with_no_path_the_commands_use_the_profiles_folder(job, command):
    job.write("site.yaml", SITE)
    job.python("log.info('step')", DISTLOG_PROFILE="site.yaml", DISTLOG_RUN_ID="mine", **as_rank(0, 1))
    assert "mine" in job.cli(command, DISTLOG_PROFILE="site.yaml").stdout
    assert "has ended" in job.cli("stacks", code=2, DISTLOG_PROFILE="site.yaml").stderr
    assert "distlogs" in job.cli(command, code=2).stderr
