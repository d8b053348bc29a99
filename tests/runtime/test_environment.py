"""The variables that a profile exports, and what they do to the real NCCL and torch."""

import pytest
from harness import NCCL, as_rank, needs


@needs("nvidia")
def test_quiet_silences_an_exported_nccl_info_and_keeps_its_warnings(job):
    result = job.ranks(NCCL, "use_nccl()", DISTLOG_PROFILE="quiet", NCCL_DEBUG="INFO")
    assert "NCCL INFO" not in result.stdout
    assert result.stdout.count("NCCL WARN") == 2


@needs("nvidia")
def test_debug_rank0_gets_nccl_info_from_rank_0_alone(job):
    script = (
        "import distlogcfg; distlogcfg.apply('debug-rank0'); log.warning('pid %d', os.getpid()); use_nccl()"
    )
    result = job.ranks(NCCL, script)
    pids = {record["rank"]: record["pid"] for record in result.of()}
    speakers = {line.split(":")[1] for line in result.stdout.splitlines() if "NCCL INFO" in line}
    assert speakers == {str(pids[0])}
    assert result.stdout.count("NCCL WARN") == 2


@needs("torch")
@pytest.mark.core_torch
def test_debug_hang_sets_the_flight_recorders_names_for_this_torch(job):
    script = """
        import torch, torch.distributed as dist
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        dist.all_reduce(kept := torch.ones(1))
        dist.destroy_process_group()
        names = {name for name in os.environ if name.endswith(("_BUFFER_SIZE", "_TEMP_FILE"))}
        old = {"TORCH_NCCL_TRACE_BUFFER_SIZE", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE"}
        new = {"TORCH_FR_BUFFER_SIZE", "TORCH_FR_DUMP_TEMP_FILE"}
        assert names == (old if torch.__version__ < "2.8" else new)
    """
    assert job.python(script, DISTLOG_PROFILE="debug-hang").stderr == ""


@needs("torch")
@pytest.mark.core_torch
def test_torchs_variables_take_effect_after_the_import_and_reset_undoes_them(job):
    result = job.python(
        """
        import torch, torch.distributed as dist, distlogcfg
        dynamo = logging.getLogger("torch._dynamo.x")
        env = {"TORCH_LOGS": "+dynamo", "TORCH_DISTRIBUTED_DEBUG": "info"}
        distlogcfg.apply({"level": "ERROR", "env": env})
        dynamo.debug("asked for")
        logging.getLogger("torch._inductor").info("not asked for")
        print(dist.get_debug_level().name)
        distlogcfg.reset()
        dynamo.info("over")
        print(dist.get_debug_level().name, "TORCH_LOGS" in os.environ)
        """
    )
    assert [record["message"] for record in result.records] == ["asked for"]
    assert result.stdout == "INFO\nOFF False\n"


APPLY = "import distlogcfg\n"


def test_exported_variables_follow_the_profile_for_each_rank(job):
    profile = {
        "file": {"dir": "distlogs"},
        "env": {
            "NCCL_DEBUG_FILE": "{run_dir}/nccl/{rank}.{local_rank}.log",
            "NCCL_DEBUG_SUBSYS": "init, coll",
            "TORCH_LOGS": "${UNSET:-}",
            "MINE": {"default": 5},
            "YOURS": {"default": 5},
            "KEPT": "changed",
            "PREFIX": "$${rank}",
        },
    }
    names = list(profile["env"])
    script = f"distlogcfg.apply({profile!r}); print([os.environ.get(name) for name in {names}])"
    variables = {"DISTLOG_RUN_ID": "run", "DISTLOG_KEEP_ENV": "KEPT", "YOURS": "user", "TORCH_LOGS": "dynamo"}
    result = job.python(APPLY, script, **as_rank(2), **variables)
    assert (
        result.stdout
        == f"{[f'{job.folder}/distlogs/run/nccl/2.2.log', 'INIT,COLL', None, '5', 'user', None, '${rank}']}\n"
    )
    assert (job.folder / "distlogs/run/nccl").is_dir()


def test_the_lead_warns_of_an_exported_nccl_level_that_hides_warnings(job):
    [notice] = job.python("", DISTLOG_PROFILE="default", NCCL_DEBUG="DEBUG", DISTLOG_LEVEL="WARNING").records
    assert "NCCL_DEBUG='DEBUG' NCCL would print nothing" in notice["message"]


@pytest.mark.parametrize(
    ("line", "profile", "value"),
    [
        ("NCCL_DEBUG=INFO", "rank0", "None"),
        ("#NCCL_DEBUG=INFO", "rank0", "WARN"),
        ("NCCL_DEBUG=INFO", "quiet", "WARN"),
    ],
)
def test_a_default_yields_to_nccls_own_file(job, line, profile, value):
    variables = {"NCCL_CONF_FILE": job.write("nccl.conf", f"{line}\n"), "DISTLOG_PROFILE": profile}
    assert job.python("print(os.environ.get('NCCL_DEBUG'))", **variables).stdout == f"{value}\n"


@pytest.mark.usefixtures("json_console")
@pytest.mark.parametrize(
    ("version", "users", "sizes"),
    [
        ("2.6.0", {}, "None 2000"),
        ("2.8.0", {}, "2000 None"),
        ("2.8.0", {"TORCH_NCCL_TRACE_BUFFER_SIZE": 0}, "None 0"),
        ("2.10.0", {}, "2000 None"),
        ("2.11.0", {}, "None None"),
    ],
)
def test_live_turns_the_recorder_on_where_it_is_off_by_default(job, version, users, sizes):
    job.write("site/torch/__init__.py", "")
    job.write("site/torch/version.py", f"__version__ = '{version}'")
    script = "print(*map(os.environ.get, ['TORCH_FR_BUFFER_SIZE', 'TORCH_NCCL_TRACE_BUFFER_SIZE']))"
    assert job.python(script, DISTLOG_PROFILE="live", PYTHONPATH="site", **users).stdout == f"{sizes}\n"
