"""What a profile resolves to for each process."""

import pytest
from plans import exported, level, plan


@pytest.mark.parametrize(
    ("name", "lead", "worker", "other"),
    [
        ("default", (20, "show", "show"), (30, "show", "hide"), (30, "show", "hide")),
        ("rank0", (20, "show", "show"), (30, "log", "hide"), (30, "log", "hide")),
        ("quiet", (30, "show", "hide"), (30, "log", "hide"), (30, "log", "hide")),
        ("debug-rank0", (10, "show", "show"), (10, "show", "hide"), (30, "log", "hide")),
        ("all-ranks", (20, "log", "show"), (20, "log", "hide"), (20, "log", "hide")),
        ("cluster", (20, "show", "show"), (30, "log", "hide"), (30, "log", "hide")),
        ("debug-hang", (20, "show", "show"), (30, "log", "hide"), (30, "log", "hide")),
    ],
)
def test_the_built_ins_treat_the_lead_its_workers_and_other_ranks_as_documented(name, lead, worker, other):
    plans = [plan(name), plan(name, role="worker"), plan(name, rank=5)]
    assert [
        (level(plan), plan.settings[("prints",)].value, plan.settings[("progress",)].value) for plan in plans
    ] == [lead, worker, other]
    for found in plans:
        assert max(setting.value for setting in found.console.values()) <= 30  # no warning is ever hidden
        assert level(found, "all_ranks.x") <= 20 or name == "quiet"
        assert level(found, "urllib3.x") == 30
        assert not {"TORCH_DISTRIBUTED_DEBUG", "WANDB_SILENT"} & set(exported(found))


def test_the_built_ins_export_what_is_documented():
    loud = {"NCCL_DEBUG": "INFO", "TORCH_LOGS": "dynamo", "TORCH_CPP_LOG_LEVEL": "INFO"}

    def three(name, rank, **users):
        return [exported(plan(name, rank), **users).get(variable) for variable in loud]

    assert three("default", 0) == three("cluster", 1) == three("debug-rank0", 1) == ["WARN", None, None]
    assert three("default", 0, **loud) == three("all-ranks", 1, **loud) == ["INFO", "dynamo", "INFO"]
    assert three("default", 1, **loud) == ["INFO", None, "INFO"]
    assert three("rank0", 1, **loud) == ["INFO", None, "ERROR"]
    assert three("quiet", 0, **loud) == ["WARN", None, "WARNING"]
    assert three("quiet", 1, **loud) == ["WARN", None, "ERROR"]
    assert three("debug-rank0", 0) == ["INFO", "recompiles,graph_breaks", "INFO"]
    assert exported(plan("quiet", DISTLOG_KEEP_ENV="all"), **loud).items() >= loud.items()
    assert exported(plan("quiet", None, "launcher"), **loud) == loud


def test_the_lead_can_move_and_rank_0_keeps_the_story():
    levels = [level(plan("debug-rank0", rank, size=32, DISTLOG_LEAD="17")) for rank in (0, 1, 17)]
    assert levels == [20, 30, 10]


def test_a_lead_beyond_the_world_is_a_warning_and_rank_0_leads():
    found = plan({"lead": 17})
    assert found.is_lead and "names rank 17, but the world size is 8; rank 0 leads" in found.warnings[0].text
    assert not plan({"lead": "7,17"}).is_lead
    assert [plan({"lead": "last"}, 7, size=size).is_lead for size in (8, None)] == [True, False]


def test_top_level_levels_are_held_back_and_those_of_rules_are_not():
    profile = {
        "loggers": {"a": "DEBUG", "a.b": "ERROR"},
        "rules": [{"ranks": "4-7", "role": "main", "loggers": {"c": "DEBUG"}}],
    }
    table = [
        [level(plan(profile, *who), name) for name in ("a.x", "a.b.x", "ab", "c")]
        for who in [(0,), (5,), (5, "worker")]
    ]
    assert table == [[10, 40, 20, 20], [30, 40, 30, 10], [30, 40, 30, 30]]


def test_noisy_adds_up_and_yields_to_loggers():
    found = plan({"level": "DEBUG", "noisy": ["mine"], "loggers": {"git": "INFO", "urllib3.retry": 10}})
    assert [level(found, name) for name in ("mine", "urllib3", "git", "urllib3.retry")] == [30, 30, 20, 10]
    assert level(plan({"level": "ERROR"}), "urllib3") == 40


@pytest.mark.parametrize(
    ("match", "ranks"),
    [
        ({"ranks": "last"}, [7]),
        ({"ranks": [1, "3-4"]}, [1, 3, 4]),
        ({"ranks": "local:0"}, [0, 4]),
        ({"ranks": "others", "local_ranks": 0}, [4]),
        ({"ranks": "0-999999999", "hosts": "gpu-a0?"}, list(range(8))),
        ({"hosts": ["cpu-*"]}, []),
        ({"role": ["worker", "child"]}, []),
    ],
)
def test_a_rule_holds_where_all_that_it_names_holds(match, ranks):
    assert [rank for rank in range(8) if level(plan({"rules": [{**match, "level": 5}]}, rank)) == 5] == ranks
