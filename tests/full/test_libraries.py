"""Real libraries, each with its own idea of logging."""

import json

import pytest
from harness import ROOT, as_rank, free_port, needs, strict

pytestmark = pytest.mark.libraries
NAMES = [
    "torch.distributed",
    "transformers",
    "datasets",
    "huggingface_hub",
    "accelerate",
    "lightning.pytorch",
    "absl",
]
APPLY = f"import distlogcfg; distlogcfg.apply({{'loggers': dict.fromkeys({NAMES}, 'INFO')}})\n"
OFFLINE = {"HF_HUB_OFFLINE": 1, "HF_HUB_DISABLE_TELEMETRY": 1}


@needs("transformers", "datasets", "accelerate", "lightning", "absl")
@pytest.mark.parametrize(("is_applied_first", "ci"), [(True, None), (False, "true")])
def test_each_librarys_record_appears_once_at_the_profiles_level(job, is_applied_first, ci):
    result = job.python(
        APPLY * is_applied_first,
        "import torch, transformers, datasets, huggingface_hub, accelerate, lightning, absl.logging",
        APPLY * (not is_applied_first),
        f"""
        transformers.logging.set_verbosity_error()
        datasets.logging.set_verbosity_debug()
        torch._logging.set_logs(distributed=logging.ERROR)
        for name in {NAMES}:
            logger = absl.logging if name == "absl" else logging.getLogger(name)
            logger.debug("ours: detail"), logger.info("ours: routine"), logger.error("ours: broken")
        """,
        CI=ci,
        **OFFLINE,
    )
    found = [
        (record["logger"], record["message"])
        for record in result.records
        if record["message"].startswith("ours")
    ]
    assert found == [(name, f"ours: {word}") for name in NAMES for word in ("routine", "broken")]


@needs("ignite")
def test_ignites_engines_say_what_they_say_with_no_profile(job):
    script = """
        from ignite.engine import Engine
        from ignite.utils import setup_logger
        trainer, evaluator = Engine(lambda *_: evaluator.run([0])), Engine(lambda *_: None)
        trainer.logger = setup_logger("trainer", distributed_rank=0)
        trainer.run([0], max_epochs=2)
    """
    before = job.python(script).stderr.splitlines()
    after = job.python(script, DISTLOG_PROFILE="rank0", **as_rank(0))
    assert len(before) == len(after.of("trainer")) == 4
    assert {record["logger"] for record in after.records} == {"distlogcfg", "trainer"}


@needs("transformers", "datasets", "accelerate")
def test_the_trainer_example_says_nothing_twice(job):
    torchrun = ["torchrun", "--standalone", "--nproc-per-node=2", ROOT / "examples/transformers_trainer.py"]
    result = job.run(*torchrun, DISTLOG_PROFILE="rank0", **OFFLINE)
    assert result.said("all_ranks") == [(0, "process 0 is done"), (1, "process 1 is done")]
    assert [record["rank"] for record in result.of("finetune") + result.of("progress")] == [0, 0, 0]
    assert (0, "***** Running training *****") in result.said("transformers.trainer")
    said = [record["message"] for record in result.python_records]
    assert len(set(said)) == len(said)
    assert result.stdout.count("final loss") == 1 and "\r" not in result.stdout + result.stderr


@needs("hydra")
def test_hydra_keeps_its_job_log(job):
    result = job.python(
        """
        import hydra
        @hydra.main(version_base=None)
        def main(config):
            log.info("routine"), log.warning("unusual")
        main()
        """,
        DISTLOG_PROFILE="default",
        **as_rank(1),
    )
    assert (result.said(), result.stdout) == ([(1, "unusual")], "")
    [job_log] = job.folder.glob("outputs/*/*/job.log")
    assert [line.rpartition(" - ")[2] for line in job_log.read_text().splitlines()] == ["routine", "unusual"]


ABSL = "from absl import app, logging as absl\ndef main(argv):\n    {}\napp.run(main)"


@needs("absl")
def test_absl_app_run_changes_nothing(job):
    result = job.python(ABSL.format("absl.info('theirs'); log.info('ours')"), DISTLOG_PROFILE="default")
    assert [(record["caller"], record["message"]) for record in result.records[1:]] == [
        ("job.py:5", "theirs"),
        ("job.py:5", "ours"),
    ]


@needs("absl")
def test_absls_fatal_still_ends_the_process(job):
    result = job.python(
        ABSL.format("absl.fatal('the end'); print('survived')"), code=-6, DISTLOG_PROFILE="quiet"
    )
    assert strict(result.stderr.splitlines()[0])["message"] == "the end" and result.stdout == ""


WANDB = """
    import wandb
    with wandb.init(dir=os.environ["RANK"]) as run:
        run.log({"loss": 0.25})
        log.warning("captured")
        wandb.termerror("its own error")
"""


@needs("wandb")
def test_wandb_keeps_its_errors_its_debug_log_and_its_console_capture(job):
    consoles = []
    for rank in range(2):
        (job.folder / str(rank)).mkdir()
        variables = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", **as_rank(rank)}
        consoles.append(job.python(WANDB, DISTLOG_PROFILE="rank0", **variables).stderr)
        [run] = job.folder.glob(f"{rank}/wandb/offline-run-*")
        assert " INFO " in (run / "logs/debug.log").read_text()
        assert b"captured" in next(run.glob("*.wandb")).read_bytes()
        assert consoles[-1].count('"message":"captured"') == consoles[-1].count("its own error") == 1
    assert "Run summary" in consoles[0]
    assert [line for line in consoles[1].splitlines() if not line.startswith("{")] == [
        "wandb: ERROR its own error"
    ]


@needs("sentry_sdk")
@pytest.mark.parametrize("is_applied_first", [True, False])
def test_sentry_gets_its_breadcrumbs_errors_and_crashes(job, is_applied_first):
    result = job.python(
        APPLY * is_applied_first,
        """
        import json, sentry_sdk
        from sentry_sdk.integrations.logging import LoggingIntegration
        class Print(sentry_sdk.transport.Transport):
            def capture_envelope(self, envelope):
                if event := envelope.get_event():
                    trail = event["breadcrumbs"]["values"]
                    crumbs = [crumb["message"] for crumb in trail if crumb["category"] == "app"]
                    print(json.dumps([event["level"], "exception" in event, crumbs]))
        logs = LoggingIntegration(event_level=logging.ERROR)
        sentry_sdk.init(transport=Print(), integrations=[logs], auto_enabling_integrations=False)
        log.setLevel(logging.INFO)
        """,
        APPLY * (not is_applied_first),
        "log.info('routine'); log.error('broken'); 1 / 0",
        code=1,
        **as_rank(1),
    )
    assert [json.loads(line) for line in result.stdout.splitlines()] == [
        ["error", False, ["routine"]],
        ["error", True, ["routine", "broken"]],
    ]
    assert [record["level"] for record in result.records] == ["ERROR", "CRITICAL"]


@needs("ipykernel", "nbclient")
@pytest.mark.parametrize("cell", ["import distlogcfg; distlogcfg.apply('all-ranks')", "pass"])
def test_notebook_output_stays_in_the_notebook(job, cell):
    result = job.python(
        """
        import json, nbclient, nbformat
        cells = [sys.argv[1], "import logging; logging.getLogger('app').info('routine'); print('printed')"]
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
        variables = {"DISTLOG_PROFILE": "all-ranks"} if sys.argv[1] == "pass" else {}
        nbclient.NotebookClient(notebook).execute(env={**os.environ, "NO_COLOR": "1", **variables})
        json.dump(notebook.cells[1].outputs, open("outputs.json", "w"))
        """,
        args=[cell],
    )
    outputs = json.loads((job.folder / "outputs.json").read_text())
    text = {
        name: "".join(output["text"] for output in outputs if output["name"] == name)
        for name in ("stdout", "stderr")
    }
    assert text["stdout"] == "printed\n"
    # The variable alone leaves a notebook as it is.
    assert (
        text["stderr"] == ""
        if cell == "pass"
        else text["stderr"].endswith(" INFO     [rank 0] app: routine\n")
    )
    assert "routine" not in result.stdout + result.stderr


LAUNCH = """
import logging, os, accelerate
def train():
    rank = os.environ["RANK"]
    logging.getLogger("app").info("routine %s", rank), logging.getLogger("app").error("broken %s", rank)
    print("printed", rank)
accelerate.notebook_launcher(train, num_processes=2, use_port=os.environ["PORT"])
logging.getLogger("app").info("launched")
"""


@needs("ipykernel", "nbclient", "accelerate")
def test_ranks_that_a_notebook_launches_say_things_once_in_the_cell(job):
    result = job.python(
        """
        import json, nbclient, nbformat
        from jupyter_client import AsyncKernelManager
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sys.argv[1:])))
        client = nbclient.NotebookClient(notebook, km=AsyncKernelManager(transport="ipc"))
        client.execute(cleanup_kc=True)
        json.dump(notebook.cells[1].outputs, open("outputs.json", "w"))
        """,
        args=["import distlogcfg, logging; distlogcfg.apply('rank0'); logging.basicConfig(level=20)", LAUNCH],
        NO_COLOR=1,
        PORT=free_port(),
    )
    outputs = json.loads(job.read("outputs.json"))
    stdout, stderr = (
        "".join(output["text"] for output in outputs if output["name"] == name)
        for name in ("stdout", "stderr")
    )
    assert stdout == "Launching training on 2 CPUs.\nprinted 0\n" and "routine" not in result.stderr
    said = [line.split(maxsplit=2)[2] for line in stderr.splitlines() if "py.warnings" not in line]
    assert sorted(said[1:]) == [
        "[rank 0] app: broken 0",
        "[rank 0] app: launched",
        "[rank 0] app: routine 0",
        "[rank 0] distlogcfg: showing rank 0 of 2; DISTLOG_PROFILE=all-ranks shows the rest",
        "[rank 1] app: broken 1",
    ]


@needs("transformers")
def test_the_load_report_of_transformers_shows_once_and_the_job_is_no_louder(job):
    save = """
        from transformers import BertConfig, BertForPreTraining
        sizes = dict(hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8)
        BertForPreTraining(BertConfig(**sizes)).save_pretrained("tiny")
    """
    job.python(save)
    script = "import transformers\ntransformers.BertForSequenceClassification.from_pretrained('tiny')"
    stock = job.torchrun(script, ranks=2).stderr
    ours = job.torchrun(script, ranks=2, DISTLOG_PROFILE="rank0", DISTLOG_FORMAT="text").stderr
    assert (stock.count("LOAD REPORT"), ours.count("LOAD REPORT")) == (2, 1), ours
    assert "[1m" not in ours and ours.count("\n") <= stock.count("\n")


@needs("accelerate")
def test_a_job_of_one_process_under_accelerate_has_its_prints_filed(job):
    command = "accelerate", "launch", "--num_processes=1", job.script("print('epoch 1')")
    assert job.run(*command, DISTLOG_PROFILE="cluster").stdout == "epoch 1\n"
    assert job.filed("stdout") == [["epoch 1"]]


@needs("hydra")
def test_the_recipe_gives_each_rank_its_own_file_under_hydra(job):
    script = """
        import hydra
        hydra.main(version_base=None, config_path=".", config_name="config")(lambda _: log.info("hello"))()
    """
    name = "${hydra.runtime.output_dir}/${hydra.job.name}.rank${oc.env:RANK,0}.log"
    job.write(
        "config.yaml", f"hydra:\n  job_logging:\n    handlers:\n      file:\n        filename: {name}\n"
    )
    job.torchrun(script, ranks=2, DISTLOG_PROFILE="rank0")
    files = {path.name: path.read_text().count("hello") for path in job.folder.glob("outputs/*/*/*.log")}
    assert files == {"job.rank0.log": 1, "job.rank1.log": 1}
