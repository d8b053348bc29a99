"""`report --html`"""

from runs import event, failed_run, heartbeat, line, live_start, write_run

from distlogcfg._cli.main import main


def test_the_page_stays_light_at_a_thousand_ranks(tmp_path):
    def lines(rank):
        heartbeats = [
            heartbeat(60 * number, rank, waiting=0.2 * (rank != 700), world_size=1024)
            for number in range(1, 40)
        ]
        return [live_start(0, rank, world_size=1024), *heartbeats, event(2400, rank, "exit", world_size=1024)]

    folder = write_run(tmp_path / "run", {rank: lines(rank) for rank in range(1024)})
    assert main(["report", str(folder), "--html", str(tmp_path / "page.html")]) == 0
    page = (tmp_path / "page.html").read_text()
    assert len(page) < 100_000 and page.count("<polyline") < 10 and "Rank 700 holds" in page


def test_the_page_has_the_evidence_first_and_no_chart_of_a_single_heartbeat(tmp_path):
    facts = {"event": "heartbeat", "looks": 100, "waiting": 0, "memory": {"rank": 300}}
    only_one = line(60, 0, "heartbeat", logger="distlogcfg", world_size=2, distlog=facts)
    main(["report", str(failed_run(tmp_path, only_one)), "--html", str(tmp_path / "page.html")])
    page = (tmp_path / "page.html").read_text()
    assert page.count("<svg") == 1 and page.index("Evidence") < page.index("What failed first") < page.index(
        "<svg"
    )
