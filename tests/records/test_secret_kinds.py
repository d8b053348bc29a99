"""The built-in kinds of secret. The keys are made up, and put together so that no scanner reports them."""

import pytest

from distlogcfg._profile.env_vars import is_secret
from distlogcfg._records.redaction.finder import has_hint, masked
from distlogcfg._records.redaction.kinds import BY_CONTEXT, PREFIXED_TOKENS

KINDS = (*PREFIXED_TOKENS, *BY_CONTEXT)
BODY = "aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC1dE3f"
PASSWORDS = [
    *("hunter2", "swordfish", "PASS", "CorrectHorse", "mypassword", "secret", "123456", "pässwort"),
    *("a;b", "a,b", "a)b", "a]b}c", "abc/def", "Xk9(mP2q", "p@ss:w#rd!", "$ecr3t", "(abc", "<x9", "no;way"),
]


def name_of(kind):
    return kind.name


@pytest.mark.parametrize("kind", PREFIXED_TOKENS, ids=name_of)
def test_the_example_of_a_token_is_masked_whole(kind):
    rests = [BODY * 4, "0a1b2c3d" * 8, "ABCDEFGH23456789", f"{BODY[:22]}.{BODY * 2}"]
    assert "use *** now" in [masked(f"use {kind.example[:-3]}{rest} now") for rest in rests]


@pytest.mark.parametrize("kind", BY_CONTEXT, ids=name_of)
def test_the_example_of_a_context_is_masked(kind):
    assert masked(kind.example.replace("...", BODY)) == kind.example.replace("...", "***")


def test_every_hint_is_found_and_an_ordinary_line_has_none():
    assert all(has_hint(f"a {hint}{BODY.lower()}") for kind in KINDS for hint in kind.hints)
    assert not has_hint("step 120 done: loss=0.25 tokens/s=4096 bert-base-uncased tokenizer passed")


@pytest.mark.parametrize("password", PASSWORDS)
@pytest.mark.parametrize(
    "template",
    [
        "password=...",
        "user=bob, password=..., retries=3",
        "password = ...",
        "[db]\n    password   =   ...\nport = 1",
        "DB_PASS =... ok",
        "api_password= ...",
        "host=db password=... dbname=x",
        "MYSQL_PWD=... mysql",
        "db:\n  password: ...\n",
        "{'password': '...'}",
        '{"message": "password=...", "n": 1}',
        "Pwd=...;",
        "DRIVER={ODBC Driver 18};UID=sa;PWD=...;Encrypt=yes",
        "Server=db;Password=...;Initial Catalog=x",
        "jdbc:mysql://db/x?user=a&password=...&ssl=true",
        "GET /a?pwd=...&x=1",
        "https://example.com/a?token=...",
        "postgres://app:...@db/x",
        "curl -u bob:... https://example.com",
        "curl -sSu bob@example.com:...",
        "curl -ubob:...",
        "curl https://example.com \\\n  --user='bob:...' -v",
        "docker run -u 1000:1000 image curl --proxy-user bob:...",
        "Command '['curl', '-u', 'bob:...']' failed",
        "python client.py --auth bob:...",
        "wget --user bob --password ... https://example.com",
        "['fit.py', '--db-password', '...']",
        "mysqldump -h db -p... x",
        "sshpass -p '...' ssh node1",
        "docker login -u bob -p ... example.com",
    ],
)
def test_any_password_is_masked_whole(template, password):
    assert masked(template.replace("...", password)) == template.replace("...", "***")


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("https://example.com/v1?key=...&alt=json", "AIza" + BODY + "x"),
        ("url: /v1?alt=json&key=... (Caused by", "qwertyuiopasdfghjklz"),
        ("PRIVATE ...", "glpat-" + "aB3-E5gH_jK9mN1-Q3sT"),
        ("Uid=sa;Pwd={...};", "a;b c}}d"),
        ("Uid=sa;Pwd=...;Encrypt=yes", "two words"),
        ('curl -u "bob:..." x', "two words"),
        ('password="..."', 'a\\"b'),
        ("password=... x", "a'b\"c&d"),
        ("jdbc:oracle:thin:scott/...@db:1521/x", "tiger"),
        ("login(password=...)", "a;b"),
        ("api_key=get(password=...)", "hunter2"),
        ("dbpass = ...", "hunter2"),
        ("db_pass\t= ...", "hunter2"),
        ("db_pass\x1b[0m=...", "hunter2"),
        ('{\\"db_pass\\": \\"...\\"}', "hunter2"),
        ("db_pass\u2502 ...", BODY),
    ],
)
def test_a_secret_is_masked_and_nothing_else(template, secret):
    assert masked(template.replace("...", secret)) == template.replace("...", "***")


@pytest.mark.parametrize(
    "text",
    [
        "key=loss sort_key = step eos_token = </s> forward_pass=3 second pass: done",
        "PWD=/home/x OLDPWD=/tmp {'PWD': '/home/x'} A=1;PWD=/home/x;B=2 pwd = /data",
        "GET /metrics?key=train/loss&code=200 /a?key=val_loss /a?page_token=2",
        "sort -u a:b",
        "curl https://example.com | sort -u a:b",
        "docker run -u 1000:1000 image",
        "docker run --rm \\\n  --user app:app -p 80:80 image",
        "docker run -u $(id -u):$(id -g) image",
        "python -u train:main && date -u +%H:%M && rsync -u node1:/data .",
        "mysql -u root -p db && mkdir -p out",
        "ssh login01 -p 2222",
        "docker login --password-stdin example.com",
        "usage: a.py [--password PASSWORD] [--token TOKEN]",
        "password = getpass()",
        "password = getpass.getpass('Password: ')",
        "api_key = os.environ['KEY']",
        "api_key = api_key or load(\n",
        "self.password = password",
        "self.secret = secret",
        "user, password = request.url.password, secrets = secrets or {}",
        "password = await read()",
        "if password == other: pwd = os.getcwd()",
        'url = f"password={password}" % "password=%s"',
        "password= user=bob",
        "def login(password: str, api_key: Optional[str] = None):",
        '  File "a.py", line 3, in f\n    password = value',
        "npm_config_cache dapi_stain hvs.forward xai-saliency-maps-resnet50-baseline-run-seed-42",
        "http://[::1]:80/a@b http://host:8080/users/a@b",
    ],
)
def test_ordinary_text_stays(text):
    assert masked(text) == text


def test_a_variable_is_a_secret_by_the_words_of_its_name():
    secrets = (
        "HF_TOKEN WANDB_API_KEY PGPASSWORD MYSQL_PWD SENTRY_DSN AWS_SECRET_ACCESS_KEY DB_PASS SSHPASS "
        "HF_TOKEN_2 API_KEY_PROD OPENAI_APIKEY NGROK_AUTHTOKEN REDISCLI_AUTH SLURM_JWT apiKey GIT_CREDENTIALS"
    )
    others = (
        "TOKENIZERS_PARALLELISM MAX_TOKENS KEYBOARD BYPASS AUTHOR PWD OLDPWD GIT_AUTHOR_NAME EOS_TOKEN "
        "HF_TOKEN_PATH SSH_AUTH_SOCK MAX_TOKEN_LENGTH PASSTHROUGH CREDITS MONKEY_PATCH PROXY_BYPASS"
    )
    assert [name for name in secrets.split() if not is_secret(name)] == []
    assert [name for name in others.split() if is_secret(name)] == []
