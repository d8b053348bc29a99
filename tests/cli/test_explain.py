"""`distlogcfg explain`"""

import pytest
from harness import ROOT, as_rank, strict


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
        assert [handler["level"] for handler in handlers.values()] == levels
    assert "nothing from root, to /logs/0.log" in job.cli("explain", path).stdout


def test_explain_takes_a_starred_logger_and_mentions_torch_logs(job):
    arguments = ["explain", job.write("site.yaml", "loggers: {torch.*: ERROR}"), "--logger=torch._dynamo"]
    text = job.cli(*arguments, TORCH_LOGS="+dynamo").stdout
    assert "ERROR: `loggers` names 'torch'; but all that TORCH_LOGS=+dynamo asks for is shown" in text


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
    assert [
        group["ranks"] for group in strict(job.cli("explain", *arguments, "--json").stdout)["groups"]
    ] == groups
