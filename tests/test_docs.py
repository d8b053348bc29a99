"""The docs' examples work, and the docs name all that users can set."""

import re

import jsonschema
import pytest
import yaml
from documents import PAGES, examples
from harness import ROOT, parse, strict
from runs import event, line, write_run

import distlogcfg
from distlogcfg._profile.keys import OWN_VARIABLES, PROFILE


@pytest.mark.parametrize("text", examples("yaml"))
def test_each_yaml_example_is_valid(job, text):
    first, *_ = yaml.safe_load_all(text)
    if "sources" in first:  # a collector's: its parts must connect
        inputs = {
            item for part in ("transforms", "sinks") for own in first[part].values() for item in own["inputs"]
        }
        assert inputs == {*first["sources"], *first["transforms"]}
        return
    profile = first["data"]["site.yaml"] if first.get("kind") == "ConfigMap" else text
    path = job.write("example.yaml", profile)
    assert job.cli("check", path, "--import").stdout == f"{path}: ok\n"
    jsonschema.validate(yaml.safe_load(profile), strict(job.cli("schema").stdout))


@pytest.mark.parametrize("text", examples("python"))
def test_each_python_example_logs(job, text):
    assert [strict(line)["rank"] for line in job.python(text).stderr.splitlines()][-1] == 0


@pytest.mark.parametrize("text", examples("json"))
def test_each_json_example_has_the_shape_of_a_record(text):
    assert parse(text)


def test_each_distlogcfg_command_in_the_docs_succeeds(job):
    write_run(
        job.folder / "distlogs/run",
        {0: [event(0, 0, "start", world_size=1), line(1, 0, "x"), event(2, 0, "exit")]},
    )
    lines = [line for example in examples("sh") for line in example.values[0].splitlines()]
    commands = [line for line in lines if line.startswith(("distlogcfg ", "eval "))]
    assert len(commands) > 5
    job.run("sh", "-ec", "\n".join(commands))


def test_each_link_leads_to_a_file_and_a_heading():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
                anchors = [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]
                assert anchor in anchors, page


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("api", distlogcfg.__all__),
        ("environment", OWN_VARIABLES),
        ("profiles", [f"\n{name}:" for name in PROFILE.keys]),
    ],
)
def test_nothing_public_is_undocumented(page, names):
    text = (ROOT / f"docs/{page}.md").read_text()
    assert [name for name in names if name not in text] == []
