"""`report` on the sources that outlive a job: flight recorder dumps, and the lines of NCCL's watchdogs."""

import os
import pickle

import pytest
from harness import RANKS_MEET, needs
from runs import EPOCH, event, line, on_this_host, write_run

GROUPS = {"0": ("default_pg", [0, 1, 2, 3]), "1": ("tp", [0, 1]), "2": ("tp", [2, 3]), "3": ("dp", [0, 2])}
GROUPS["4"] = "dp", [1, 3]


def entry(group, number, name="all_reduce", done=False, **more):
    is_p2p = name.startswith(("send", "recv"))
    return {
        "process_group": (group, GROUPS[group][0]),
        "pg_id": int(group),
        "collective_seq_id": 0 if is_p2p else number,
        "p2p_seq_id": number if is_p2p else 0,
        "is_p2p": is_p2p,
        "profiling_name": f"nccl:{name}",
        "state": "completed" if done else "scheduled",
        "retired": done,
        **more,
    }


def batch(group, number, names, done):
    """As the old backend records one: only the entry that closes it is ever retired."""
    inner = [entry(group, number, name) for name in names]
    return [*inner, {**inner[-1], **entry(group, number, "coalesced", done), **_ids(inner[-1])}]


def _ids(inner):
    return {key: inner[key] for key in ("collective_seq_id", "p2p_seq_id")}


def dumps(folder, entries_by_rank):
    for rank, entries in entries_by_rank.items():
        own = {
            name: {"desc": kind, "ranks": str(ranks)}
            for name, (kind, ranks) in GROUPS.items()
            if rank in ranks
        }
        (folder / f"nccl_trace_rank_{rank}").write_bytes(pickle.dumps({"pg_config": own, "entries": entries}))
    return folder


SPREAD = {
    0: [entry("1", 21), entry("3", 10)],
    1: [entry("1", 20, done=True), entry("4", 9, done=True)],
    2: [entry("2", 21, done=True), entry("3", 10)],
    3: [entry("2", 21, done=True), entry("4", 10)],
}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {1: [*batch("1", 20, ["all_gather"] * 2, True), *batch("4", 3, ["send 0->1", "recv 0<-1"], True)]},
        {0: batch("1", 21, ["all_gather"] * 2, False)},
        {3: [entry("4", 4, "recv 1<-0")]},
        {3: batch("4", 4, ["send 1->0", "recv 1<-0"], False)},
        {0: [entry("1", 21, retired=True)]},
    ],
    ids=[
        "spread",
        "finished batches",
        "open batch",
        "open receive",
        "open batch of messages",
        "retired at a timeout",
    ],
)
def test_dumps_name_the_root_of_the_chain_and_no_victim(tmp_path, report_on, changes):
    found = report_on(dumps(tmp_path, SPREAD | changes))
    assert found["suspect_ranks"] == [1] and found["waits"][0]["waits_for"] == [1]


def test_without_the_dump_of_the_root_nobody_is_named(tmp_path, report_on):
    found = report_on(dumps(tmp_path, {rank: entries for rank, entries in SPREAD.items() if rank != 1}))
    assert found["suspect_ranks"] == [] and "nothing is known of rank 1" in found["summary"]


def test_sizes_that_differ_are_a_mismatch_only_where_they_must_agree(tmp_path, report_on):
    def cause(name):
        sized = {
            rank: {"input_sizes": [[4, 2 + (rank == 2)]], "input_dtypes": ["Float"]} for rank in range(4)
        }
        found = report_on(
            dumps(tmp_path, {rank: [entry("0", 7, name, **options)] for rank, options in sized.items()})
        )
        return found["first_failure"]["cause"], found["suspect_ranks"]

    assert (cause("all_reduce"), cause("all_to_all")) == (("collective-mismatch", [2]), ("stuck", []))


def timeout(rank, number, operation="ALLREDUCE", member=None, group=None):
    head, member = (
        f"[rank{rank}]:[E203 12:10:00.1 ProcessGroupNCCL.cpp:683]",
        rank if member is None else member,
    )
    text = (
        f"{head} [Rank {member}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum={number}, "
        f"OpType={operation}, NumelIn=8, NumelOut=8, Timeout(ms)=600000) ran for 600012 milliseconds\n"
    )
    where = (
        f"[PG ID 1 PG GUID {group} Rank {member}]  failure detected by watchdog at work sequence id: {number}"
    )
    return text + f"{head} {where}\n" * bool(group)


def nccl2(rank):
    text = "[TC][rank=0][name=2] Operation timed out after 6000 ms"
    return f"[rank{rank}]:[E203 12:10:00.1 WorkNCCL.cpp:379] {text}\n"


@pytest.mark.parametrize(
    ("lines", "cause", "suspects", "words"),
    [
        ([timeout(rank, 5) for rank in range(4)], "collective-timeout", [], "the network or a GPU"),
        (
            [timeout(rank, 5, "BROADCAST" if rank == 2 else "ALLREDUCE") for rank in range(4)],
            "collective-mismatch",
            [2],
            "",
        ),
        (
            [
                timeout(0, 5, "BROADCAST", 0, "1(tp)"),
                *(timeout(rank, 5, member=rank - 1, group="2(dp)") for rank in (1, 2, 3)),
            ],
            "collective-timeout",
            [],
            "rank 0 waits in BROADCAST 5 of tp",
        ),
        (
            [timeout(0, 9, member=0), timeout(1, 70, member=0), timeout(2, 70, member=1)],
            "collective-timeout",
            [3],
            "",
        ),
        (
            [timeout(0, 9, member=0), *(timeout(rank, 70, member=0) for rank in (1, 2, 3))],
            "collective-timeout",
            [],
            "cannot",
        ),
        ([timeout(0, 5), timeout(1, 5)], "collective-timeout", [], "cannot tell"),
        ([nccl2(rank) for rank in (0, 1, 3)], "collective-timeout", [2], "rank 2 reported no timeout"),
    ],
    ids=[
        "all inside",
        "mismatch",
        "same number in two groups",
        "one left",
        "other numbers",
        "two left",
        "nccl2",
    ],
)
def test_the_lines_of_watchdogs(report_on, lines, cause, suspects, words):
    found = report_on(text="world_size = 4\n" + "".join(lines))
    assert (found["first_failure"]["cause"], found["suspect_ranks"]) == (cause, suspects)
    assert words in found["summary"]


def answer(seconds, rank, state, name="stacks"):
    call = {
        "group": "0",
        "backend": "gloo",
        "number": 5 + (state == "open"),
        "operation": "barrier",
        "state": state,
    }
    facts = {"event": name, "seconds": 9, "calls": [call], "recorded": "all"}
    stack = 'Thread MainThread (most recent call first):\n  File "a.py", line 1 in main'
    return line(seconds, rank, "stands", world_size=2, logger="distlogcfg", stack=stack, distlog=facts)


@pytest.mark.parametrize(("later", "suspects"), [([], [1]), (["moved"], [])])
def test_an_answer_is_evidence_until_its_rank_moves(tmp_path, report_on, later, suspects):
    ranks = {
        rank: [event(0, rank, "start", world_size=2), answer(20, rank, state)]
        + [event(30, rank, name, world_size=2) for name in later]
        for rank, state in enumerate(["open", "done"])
    }
    found = report_on(on_this_host(write_run(tmp_path / "run", ranks)))
    assert (found["status"], found["suspect_ranks"]) == ("failed", suspects)


@pytest.mark.parametrize(("silence", "suspects"), [(1, []), (60, [1])])
def test_stacks_show_a_hang_only_after_an_unusual_silence(tmp_path, report_on, silence, suspects):
    steps = {
        rank: [event(0, rank, "start"), *(line(number, rank, "step") for number in range(9))]
        for rank in range(4)
    }
    run = write_run(tmp_path / "run", steps)
    for rank in steps:
        file = "train.py" if rank == 1 else "torch/distributed/distributed_c10d.py"
        path = run / f"rank{rank:05d}.node0.{1000 + rank}.stack"
        path.write_text(f'Stack (most recent call first):\n  File "{file}", line 1 in all_reduce\n')
        os.utime(path, (0, EPOCH.timestamp() + 8 + silence))
    assert report_on(run)["suspect_ranks"] == suspects


def test_a_stall_that_ended_does_not_explain_a_later_kill(tmp_path, report_on):
    ranks = {
        rank: [
            event(0, rank, "start", world_size=2),
            answer(20, rank, state, "stall"),
            event(30, rank, "resume"),
        ]
        for rank, state in enumerate(["open", "done"])
    }
    found = report_on(on_this_host(write_run(tmp_path / "run", ranks)))
    assert (found["first_failure"]["cause"], found["suspect_ranks"]) == ("vanished", [])


def test_one_nodes_console_of_a_mesh_does_not_blame_its_silent_rank(report_on):
    text = "".join(timeout(rank, 50, member=0, group=f"{5 + rank}(dp)") for rank in (0, 1, 3))
    assert report_on(text=text)["suspect_ranks"] == []


@needs("torch")
def test_torchs_own_flight_recorder_dumps_are_read(job):
    script = """
        import json, time, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        dist.all_reduce(torch.ones(1))
        while not json.loads(torch._C._distributed_c10d._dump_fr_trace_json())["entries"][0]["retired"]:
            time.sleep(0.01)
        if dist.get_rank() != 1:
            dist.all_reduce(torch.ones(1), async_op=True)
        with open(os.environ["TORCH_FR_DUMP_TEMP_FILE"] + os.environ["RANK"], "wb") as file:
            file.write(torch._C._distributed_c10d._dump_fr_trace(True, False))
    """
    job.finish(
        job.fork_ranks(job.script(script, RANKS_MEET, "os._exit(1)"), ranks=3, profile="debug-hang"), code=1
    )
    dumps = job.call("view", "distlogs", "--logger=flight_recorder").stdout
    assert (
        dumps.count("waits in all_reduce 2") == 2 and "[rank 1] flight_recorder: group 0: finished" in dumps
    )
