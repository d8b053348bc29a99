"""Loading profiles as people write them, and what they resolve to."""

import codecs
import json
import os

import pytest
from harness import needs
from hypothesis import given
from hypothesis import strategies as st
from plans import exported, level, plan

from distlogcfg import ProfileError, render
from distlogcfg._profile.loader import inspect


@pytest.fixture
def write(tmp_path):
    def write(content, name="site.yaml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write


def test_later_wins_from_the_parents_keys_to_the_variables(write):
    parent = write("level: 11\nrules: [{ranks: 0, level: 12}]", "parent.yaml")
    assert level(plan(parent)) == 12
    assert level(plan(write("extends: parent.yaml\nlevel: 13"))) == 13
    child = write("extends: ./parent.yaml\nlevel: 13\nrules: [{ranks: 0, level: 14}]")
    assert level(plan(child)) == 14
    assert level(plan(child, DISTLOG_LEVEL="15")) == 15


def test_each_profile_of_a_list_counts_once(write, tmp_path):
    write("fields: {team: vision}")
    assert level(plan("quiet, site", DISTLOG_PATH=str(tmp_path))) == 30


def test_a_file_that_extends_its_own_name_gets_the_next_and_built_ins_extend_built_ins(write, tmp_path):
    write("extends: default\nlevel: 17", "a/default.yaml")
    write("level: 18\nworkers: 19", "b/distlog/default.yml")
    path = {"DISTLOG_PATH": str(tmp_path / "a"), "XDG_CONFIG_HOME": str(tmp_path / "b")}
    found = plan("default", **path)
    assert (level(found), found.settings[("workers",)].value, found.settings[("collapse",)].value) == (
        17,
        19,
        60,
    )
    assert level(plan("rank0", **path)) == 20


def test_the_current_folder_is_never_searched(write, tmp_path, monkeypatch):
    write("level: DEBUG")
    monkeypatch.chdir(tmp_path)
    _, problems = inspect("site", {"DISTLOG_PATH": ".::relative"}, str(tmp_path))
    assert [(problem.fatal, problem.text[:17]) for problem in problems] == [
        (False, "'.' is not search"),
        (False, "'relative' is not"),
        (True, "unknown profile '"),
    ]


CLEAN = "lead: 0-3\nlevel: WARNING\ncollapse: false\nloggers:\n  a: DEBUG\n  b: DEBUG\nenv:\n  THREADS: '8'\n"
AS_DATA = {
    "lead": "0-3",
    "level": "WARNING",
    "collapse": False,
    "loggers": {"a": "DEBUG", "b": "DEBUG"},
    "env": {"THREADS": "8"},
}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bom.yaml", codecs.BOM_UTF8 + CLEAN.encode()),
        ("crlf.yml", CLEAN.replace("\n", "\r\n")),
        ("windows.yaml", CLEAN.replace("\n", "\r\n").encode("utf-16")),
        ("bare.yaml", CLEAN.encode("utf-16-le")),
        ("tabs.json", json.dumps({**AS_DATA, "description": "\N{ROCKET}"}, indent="\t")),
        (
            "loose.yaml",
            CLEAN.replace("WARNING", "warn")
            .replace("DEBUG", "10")
            .replace("false", "off")
            .replace("'8'", "8"),
        ),
        ("spaces.yaml", CLEAN.replace("0-3", "0 - 1 , 2,3").replace("false", "no")),
        ("list.yaml", "---\n" + CLEAN.replace("0-3", "[0, 1, 2-3]") + "...\n"),
        ("anchors.yaml", CLEAN.replace("a: DEBUG\n  b: DEBUG", "<<: {a: &d Debug, b: INFO}\n  b: *d")),
        ("sections.yaml", CLEAN + "fields:\nrules:\nnoisy: []\nconsole:\ndictconfig: {}\n"),
    ],
)
def test_a_file_as_people_save_it_equals_the_clean_one(write, name, content):
    def meaning(source):
        return {path: setting.value for path, setting in plan(source).settings.items()}

    assert meaning(write(content, name)) == meaning(write(CLEAN)) == meaning(AS_DATA)


def test_loose_names_empty_files_and_words_that_yaml_takes_for_booleans(write, monkeypatch):
    assert render("debug_rank0") == render("Debug-Rank0") and render(write("# nothing\n")) == render(
        "default"
    )
    assert render(write("extends: off")) == render("off") == render("quiet,off")
    found = plan(
        write(
            "loggers: {x: off, no: info}\nprogress: off\n"
            "env: {TORCH_DISTRIBUTED_DEBUG: OFF, V: 1.10}\nfile: {dir: ~/logs}"
        )
    )
    assert (level(found, "x") > 50, level(found, "no"), found.settings[("progress",)].value) == (
        True,
        20,
        "hide",
    )
    assert exported(found).items() >= {"TORCH_DISTRIBUTED_DEBUG": "OFF", "V": "1.10"}.items()
    assert found.run_dir == os.path.expanduser("~/logs/run")


def test_variables_expand_in_strings(write):
    config = plan(
        write('fields: {a: "${A}", b: "${B:-none}", c: "$${A}", d: "$A", e: 1.5, f: "007", g: 010}'), A="set"
    )
    assert [setting.value for path, setting in config.settings.items() if path[0] == "fields"] == [
        "set",
        "none",
        "${A}",
        "$A",
        1.5,
        "007",
        "010",
    ]


BOMB = "fields:\n  a0: &a0 [x, x, x, x, x, x, x, x]\n" + "".join(
    f"  a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 8}]\n" for n in range(9)
)
DEEP_ALIAS = "fields:\n  a0: &a0 [x]\n" + "".join(f"  a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        ("\nlevle: INFO", 2, ["'levle'", "did you mean 'level'"]),
        ("console:\n  fromat: json", 2, ["'fromat'", "'format'"]),
        ("extends: quite", 1, ["'quite'", "did you mean 'quiet'"]),
        ("extends: site.yaml", 1, ["cycle", "site.yaml -> site.yaml"]),
        ("extends: gone.yaml", 1, ["gone.yaml' does not exist"]),
        ("level: INFO\nlevel: DEBUG", 2, ["duplicate key 'level'", "site.yaml:1"]),
        ("loggers:\n\ta: INFO", 2, ["tab"]),
        ("\nlevel:\xa0INFO\nlead: 1", 2, ["no-break space"]),
        ("rules:\n  - ranks:\n    level: DEBUG", 2, ["`ranks` is empty"]),
        ("rules:\n  - {ranks: 0,8, level: DEBUG}", 2, ["'8'", "quotes"]),
        ("rules:\n  - hosts: gpu-b[01-04]", 2, ["not a glob"]),
        ("file: {dir: '/logs/{host}'}", 1, ["not a plain path"]),
        ("level: INFOO", 1, ["'INFOO'", "did you mean 'INFO'"]),
        ("loggers: [a]", 1, ["expected a mapping, found a list"]),
        ("- level", 1, ["expected a mapping"]),
        ("collapse: soon", 1, ["'soon'", "seconds"]),
        ("rules:\n  - ranks: 1:30", 2, ["'1:30'", "'1-30'"]),
        ("rules:\n  - {ranks: 7-4}", 2, ["'4-7'"]),
        ("rules:\n  - {role: workers}", 2, ["did you mean 'worker'"]),
        ("rules:\n  - {lead: 1}", 2, ["unknown key 'lead'"]),
        ("lead: others", 1, ["'others'", "all, last"]),
        ("fields: {a: '${NOPE}'}", 1, ["${NOPE} is not set"]),
        ("env:\n  NCCL_DEBUG: DEBUG", 2, ["'DEBUG'", "not even warnings", "INFO"]),
        ("env:\n  NCCL_DEBUG_SUBSYS: COL", 2, ["did you mean 'COLL'"]),
        pytest.param("env:\n  TORCH_LOGS: recompile", 2, ["did you mean 'recompiles'"], marks=needs("torch")),
        # Without torch this is not the job's Python, and the module may exist there.
        pytest.param("env:\n  TORCH_LOGS: nope.x", 2, ["'nope.x'"], marks=needs("torch")),
        ("env:\n  X: {rank}", 2, ["quoted if it holds braces"]),
        ("env:\n  X: {rank}.log", 2, ["quotes"]),
        ("env:\n  X: '{run_dir}/x'", 2, ["needs `file"]),
        (
            "dictconfig:\n  handlers:\n    h:\n      class: a.B\n      formatter: gone",
            5,
            ["'gone'", "formatters"],
        ),
        ("dictconfig:\n  handlers:\n    h: {level: INFO}", 3, ["needs a `class`"]),
        (
            "version: 1\nroot:\n  handlers: [consol]\nhandlers: {console: {class: a.B}}",
            3,
            ["did you mean 'console'"],
        ),
        ("level: !!python/name:os.system", 1, ["tag"]),
        ("level: INFO\n---\nlevel: DEBUG", 3, ["second YAML document"]),
        ("fields: &a {b: *a}", 1, ["alias"]),
        (b"\ndescription: caf\xe9", 2, ["0xe9", "UTF-8"]),
        ("fields: " + "[" * 5000, 1, ["32 levels"]),
        (DEEP_ALIAS, 32, ["32 levels"]),
        (BOMB, 7, ["aliases expanded"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_named_with_its_file_line_value_and_remedy(write, content, line, words):
    path = write(content)
    with pytest.raises(ProfileError) as raised:
        render(path)
    assert str(raised.value).startswith(f"{path}:{line}: ")
    assert [word for word in words if word not in str(raised.value)] == []


def test_a_file_past_the_size_limit_and_a_bad_variable_are_refused(write):
    with pytest.raises(ProfileError, match="limit of 1 MB"):
        render(write("#" * 1_000_001))
    with pytest.raises(ProfileError, match=r"DISTLOG_FORMAT: .*'jsno'.*'json'"):
        plan("default", DISTLOG_FORMAT="jsno")


KEYS = """extends lead level loggers noisy prints collapse console format file dir env default keep fields
dictconfig handlers formatters filters class filename formatter rules ranks role hosts version root
TORCH_LOGS a"""
KEY = st.sampled_from(KEYS.split())
DATA = st.recursive(
    st.one_of(
        st.none(),
        st.booleans(),
        st.integers(-1, 3),
        st.sampled_from(["", "INFO", "a.B", "${", "{rank}", "-", ","]),
    ),
    lambda inner: st.one_of(st.lists(inner, max_size=2), st.dictionaries(KEY, inner, max_size=4)),
)


@given(st.dictionaries(KEY, DATA, max_size=3))
def test_any_mapping_renders_or_raises_profile_error(mapping):
    try:
        config = render(mapping)
    except ProfileError as error:
        assert str(error).startswith("profile")
    else:
        assert json.loads(json.dumps(config)) == config
