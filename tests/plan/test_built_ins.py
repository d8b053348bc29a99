"""What the built-in profiles show on the console of a real job."""

from harness import needs

CHATTY = """
    import distlogcfg
    logging.basicConfig(level=logging.DEBUG)
    if os.environ["RANK"] == "0":
        import torch
    for profile in ("default", "rank0", "quiet", "all-ranks", "debug-rank0"):
        distlogcfg.apply(profile)
        with distlogcfg.bind(under=profile):
            for number in range(3):
                log.info("line %d", number)
            log.debug("detail")
            for name in ("urllib3.connectionpool", "git.cmd", "torch.distributed", "torch._dynamo.utils"):
                logging.getLogger(name).debug("chatter")
                logging.getLogger(name).info("chatter")
            if os.environ["RANK"] == "3":
                log.error("broken")
"""


@needs("torch")
def test_four_chatty_ranks_say_what_each_profile_promises(job):
    result = job.ranks(CHATTY, ranks=4)
    lines = [f"line {number}" for number in range(3)]
    expected = {
        "default": [(0, line) for line in lines],
        "rank0": [(0, line) for line in lines],
        "quiet": [],
        "all-ranks": [(rank, line) for rank in range(4) for line in lines],
        "debug-rank0": [(0, line) for line in ["detail", *lines]],
    }
    for profile, routine in expected.items():
        records = [
            record
            for record in result.records
            if record.get("under") == profile and record["logger"] != "distlogcfg"
        ]
        assert sorted((record["rank"], record["message"]) for record in records) == sorted(
            [*routine, (3, "broken")]
        )
    assert {record["world_size"] for record in result.records} == {4}
