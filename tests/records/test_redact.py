"""`redact`. The keys here are made up, and put together so that no scanner takes them for real ones."""

import json
import logging

import pytest
from harness import as_rank, parse
from hypothesis import given
from hypothesis import strategies as st

from distlogcfg import JsonFormatter
from distlogcfg._records.redaction.redactor import Redactor

BODY = "aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC1dE3f"
HF = f"hf_{BODY}"


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("logged in with {}.", HF),
        ("https://{}@github.com/a/b", f"ghp_{BODY}xy"),
        ("key {}", f"github_pat_11{BODY}_{BODY}"),
        ("id={},", "AKIA" + "ABCDEFGH23456789"),
        ("aws_secret_access_key = {}", f"{BODY}/K7+xyz"),
        ("Incorrect API key provided: {}", f"sk-{BODY}"),
        ("('{}')", f"sk-ant-api03-x_{BODY}-AA"),
        ("postgres://app:{}@db:5432/x", "hunter2"),
        ("redis://:{}@cache", "p@ss:w#rd"),
        ("Authorization: Bearer {}", "abc"),
        ("{{'authorization': 'Basic {}'}}", "dXNlcjpwYXNz=="),
        ("sent bearer {} to the hub", f"eyJ{BODY}.eyJ{BODY}.x-y"),
        ("Namespace(lr=0.1, db_password='{}', seed=1)", "two words"),
        ('{{"apiKey": "{}"}}', "x"),
        ("GET /v1?access_token={}&page=2", BODY),
        ("\x1b[32m{}\x1b[0m", f"sk-{BODY}"),
        ("'line\\n{}'", HF),
        ("Namespace(api_key=['{}'])", "abc123"),
        ('"{{\\"password\\": \\"{}\\"}}"', "hunter2"),
        ('{{"password": {}}}', "123456"),
        ("  - api_key: {}  # prod", "abc123"),
        ("Using api_key: {} now", BODY),
        ("PGPASSWORD={} psql", "supersecret"),
        ("token {}.", f"hf_oauth_eyJ{BODY}.eyJ{BODY}.x-y"),
        ("{}", f"hf_jwt_eyJ{BODY}.eyJ{BODY}.{BODY}"),
        ("use {} for the org", f"api_org_{BODY}"),
        ("{} expires", f"ghs_12345_eyJ{BODY}.eyJ{BODY}.{BODY}"),
        ("login {}", f"wandb_v1_{BODY}_{BODY}"),
        ("slack {}", "xoxb-" + f"1234567890-1234567890123-{BODY}"),
        ("Namespace(wandb_key='{}', lr=0.1)", "0a1b2c3d4e" * 4),
        ("wandb_token: {}", "0a1b2c3d4e" * 4),
        ("python serve.py --api-key {} --port 80", "abc123"),
        ("['fit.py', '--wandb_key', '{}']", BODY),
        ("  wandb_api_key ................... {}", "0a1b2c3d4e" * 4),
        ("MLFLOW_TRACKING_TOKEN={} python", "abcdef"),
        ("SLURM_JWT={}", f"eyJ{BODY}.eyJ{BODY}.{BODY}"),
        ("Namespace(my_service_token='{}')", BODY),
        ("https://b.s3.amazonaws.com/k?X-Amz-Signature={}&x=1", "0a1b2c3d" * 8),
        ("https://a.blob.core.windows.net/c?sv=2024&sig={}", "aB3%2Bd%3D"),
        ("git clone https://{}@example.com/a/b", BODY),
        ("-----BEGIN RSA " + "PRIVATE KEY-----{}-----END RSA PRIVATE KEY-----", f"\n{BODY}\n{BODY}+/==\n"),
        ("-----BEGIN RSA " + "PRIVATE KEY-----{}\n", f"\n{BODY}\n{BODY}"),
        *(
            (template, BODY[:24])
            for template in ("api_key= {}", "api_key     = {}", "db_password : {}", "password:{}")
        ),
        *(
            (template, BODY)
            for template in ("\x1b[1mapi_key\x1b[0m: {}", "Using API key: {}", "| api_key | {} |")
        ),
        *(
            (template, BODY)
            for template in ("wandb login {}", "WANDB_API_KEY {}", "AccountKey={};Endpoint=x")
        ),
        ("wandb:\n  api_key: {}\n  project: x", BODY),
    ],
)
def test_a_secret_is_masked_and_nothing_else(template, secret):
    assert Redactor().text(template.format(secret)) == template.format("***")


@pytest.mark.parametrize(
    "text",
    [
        "tokens=4096 max_tokens: 512 eos_token='</s>' pad_token=0 token=17 token: the",
        "hf_hub_download from hf_transfer, task-specific-finetuning-all, sk-learn-pipeline-with-many-steps",
        "use_auth_token=True password=None api_key='' hub_token=<HUB_TOKEN>",
        "git@github.com:a/b ssh://git@host:22/a http://host:8080?to=a@b docker://ubuntu:22.04@sha256:ab",
        "the bearer authentication failed: invalid password: too short",
        'client = Client(api_key=os.environ["KEY"], password=args.password)',
        "hf_T5ForConditionalGeneration sk-learn-RandomForestClassifier-v2 hf_" + "0a1b2c3d4e" * 4,
        "OpenAI(api_key=api_key), getpass('Password: ') or input('x')",
        "missing api_key: 'OPENAI_API_KEY' is not set\nauthorization: denied",
        "MKAKIAGLLLAVSPAAAAAAQEGK primary_key=7",
        "runs/hf_Qwen2VL7BInstructFinetuneLoraRank64Alpha128 sk-lr0001-bs256-warmup2000-cosine-seed42",
        "api_key: missing",
        "a key begins with -----BEGIN " + "PRIVATE KEY-----\n",
        "abfss://training-data-2024@acct.dfs.core.windows.net/x ssh://researcher2024@node1",
        "loss_per_token=2.3456789012345678e-05 ms_per_token: 12.345678901234567ms/it",
        "bos_token: reserved_special_token_250 num_api_keys=300 wandb_key=train/loss",
        "tracking_key: val_loss",
        "has_api_key=1 hf_token=None use_auth_token=True loss_secret=0.123",
        f"commit {'0a1b2c3d4e' * 4} sha256={'0a1b2c3d' * 8} cache_key={'0a1b2c3d4e' * 4}",
        "  wandb_api_key ................... None\n[--api-key API_KEY] the --password option",
        "https://alice@example.com/a image_token='<|reserved_special_token_0|>' sig=0.5",
    ],
)
def test_ordinary_text_stays(text):
    assert Redactor().text(text) == text


@given(
    st.lists(st.sampled_from([HF, "password=", "a://u:p@", " ", "x1", '"', "'", "\\", "\n"])).map("".join),
    st.sampled_from(["a", "api_key"]),
)
def test_the_fast_path_masks_as_the_ordinary_path_does(text, key):
    record = logging.makeLogRecord({"msg": "%s", "args": (text,), key: text})
    formatter = JsonFormatter(redact=["^x1"], static_fields={"static": text})
    assert formatter.format(record) == formatter._format_in_full(record)


SCRIPT = f"""
    import distlogcfg, warnings
    secret = "hf_" + {BODY!r}
    distlogcfg.bind(bound=secret)
    log.warning("token %s for acct-12345", secret, extra={{"db": {{"password": "hunter2"}}, "max_tokens": 5}})
    warnings.warn(secret)
    print("Error:", secret)
    raise ValueError(secret)
"""
HANDLERS = """
    dictconfig:
      formatters: {brief: {format: "%(message)s"}}
      handlers: {own: {class: logging.FileHandler, filename: own.log, formatter: brief}}
"""


@pytest.mark.parametrize("format", ["json", "text", "gcp", "ecs"])
def test_no_output_of_a_job_has_the_secrets(job, format):
    job.write("base.yaml", "extends: cluster\nredact: ['acct-\\d+']")
    path = job.write("site.yaml", f"    extends: ./base.yaml\n    redact: [nothing-else]{HANDLERS}")
    result = job.python(SCRIPT, code=1, DISTLOG_PROFILE=path, DISTLOG_FORMAT=format, **as_rank(1))
    [records] = job.files().values()
    for text in (result.stderr, json.dumps(records), (job.folder / "own.log").read_text()):
        assert "token *** for ***" in text and "Error: ***" in text and "ValueError: ***" in text
        assert BODY not in text and "hunter2" not in text
    assert (records[1]["db"], records[1]["max_tokens"]) == ({"password": "***"}, 5)


def test_false_turns_it_off_and_the_programs_own_file_is_never_masked(job):
    own = "logging.basicConfig(filename='own.log')"
    assert (
        HF in job.python(SCRIPT, code=1, DISTLOG_PROFILE=job.write("a.yaml", "redact: false")).messages()[0]
    )
    assert HF not in job.python(own, SCRIPT, code=1, DISTLOG_PROFILE="default").stderr
    assert HF in (job.folder / "own.log").read_text()


def test_a_rendered_dict_masks_and_mutes(job):
    config = job.cli("render", job.write("a.yaml", "{redact: ['acct-\\d+'], mute: [^noise]}")).stdout
    script = f"import logging.config, json; logging.config.dictConfig(json.loads({config!r}))"
    result = job.python(script, f"log.warning('noise'); log.warning('acct-1 {HF}')")
    assert [record["message"] for record in parse(result.stderr)] == ["*** ***"]


def test_fields_are_masked_by_name_at_any_depth():
    fields = {
        "headers": [["Authorization", "x"], ["Accept", "y"]],
        "by": {HF: 1},
        "num_secrets": 3,
        "token": "a",
    }
    assert Redactor().data(fields) == {
        **fields,
        "headers": [["Authorization", "***"], ["Accept", "y"]],
        "by": {"***": 1},
    }


def test_another_formatter_keeps_the_arguments_and_the_exception_where_it_can():
    try:
        raise KeyError(3)  # password=hunter2
    except KeyError as error:
        raised = KeyError, error, error.__traceback__
    record = logging.makeLogRecord({"msg": "%s %d", "args": ("/?api_key=abc", 200), "exc_info": raised})
    Redactor().change(record)
    assert (record.args, record.exc_info) == (("/?api_key=***", 200), raised)
    assert "hunter2" not in logging.Formatter().format(record)
