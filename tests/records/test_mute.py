"""`mute`"""

import re

import pytest
import yaml


def test_mute_adds_up_works_in_rules_and_spares_errors_and_files(job):
    job.write("base.yaml", "extends: cluster\nmute: [^cache miss, 'UserWarning: old']")
    path = job.write("site.yaml", "extends: ./base.yaml\nmute: slow\nrules: [{ranks: 1, mute: [disk]}]")
    script = """
        import warnings
        log.info("cache miss"), log.info("a cache miss"), log.warning("too %s", "slow")
        log.error("too slow!")
        log.warning("disk %s", "ab"[int(os.environ["RANK"])])
        warnings.warn("old option")
    """
    result = job.two_ranks(script, DISTLOG_PROFILE=path)
    assert result.said() == [(0, "a cache miss"), (0, "disk a"), (0, "too slow!"), (1, "too slow!")]
    assert result.messages("py.warnings") == [] and job.filed("py.warnings") == [["old option"]] * 2
    assert list(map(len, job.filed())) == [5, 5]


def test_mute_holds_for_a_plain_files_console_and_not_for_its_file(job):
    handlers = "{err: {class: logging.StreamHandler}, file: {class: logging.FileHandler, filename: a.log}}"
    job.write("ops.yaml", f"version: 1\nhandlers: {handlers}\nroot: {{handlers: [err, file]}}")
    path = job.write("site.yaml", "extends: ./ops.yaml\nmute: [noise]")
    script = "import warnings; log.warning('noise'); warnings.warn('noise'); log.warning('news')"
    assert job.python(script, DISTLOG_PROFILE=path).stderr == "news\n"
    assert (job.folder / "a.log").read_text() == "noise\nnoise\nnews\n"


@pytest.mark.parametrize("level", ["INFO", "WARNING"])
def test_the_line_that_report_suggests_mutes_the_noise(job, report_on, level):
    script = f"for n in range(300): log.log(logging.{level}, 'it\\'s [%d]  of %.1f (cache) misses', n, n / 7)"
    stock = job.python("logging.basicConfig(level='INFO')", script, "log.warning('news')").stderr
    line = re.match(r"mute: \['.*'\]", report_on(text=stock)["noise"][0]["remedy"])[0]
    assert yaml.safe_load(line)["mute"] and line in job.call("report", "console.log").stdout
    path = job.write("a.yaml", line)
    assert job.python(script, "log.warning('news')", DISTLOG_PROFILE=path).messages() == ["news"]
    assert "mute" not in report_on(text=stock + "srun: error: Node failure on b7\n")["noise"][0]["remedy"]
