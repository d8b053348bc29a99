"""`view --tail`"""

import pytest
from runs import run_of_three_hosts

from distlogcfg._cli.main import main
from distlogcfg._reader.logs import source


@pytest.mark.parametrize(
    "options", [[], ["--ranks", "3"], ["--grep", "step 1$"], ["--level", "ERROR"]], ids=str
)
@pytest.mark.parametrize("count", [0, 1, 50, 2000])
def test_tail_is_the_end_of_the_whole_view(tmp_path, capfd, options, count):
    command = ["view", str(run_of_three_hosts(tmp_path / "run", 0, 9)), "--json", *options]
    main(command)
    whole = capfd.readouterr().out.splitlines()
    main([*command, "--tail", str(count)])
    assert capfd.readouterr().out.splitlines() == whole[max(len(whole) - count, 0) :]


def test_tail_reads_little(tmp_path, capfd, monkeypatch):
    folder, sizes, read = run_of_three_hosts(tmp_path / "run", 0), [], source._Raw._from_file
    monkeypatch.setattr(
        source._Raw, "_from_file", lambda *given: (data := read(*given), sizes.append(len(data)))[0]
    )
    main(["view", str(folder), "--tail", "5"])
    assert 0 < sum(sizes) < sum(path.stat().st_size for path in folder.iterdir()) / 5
