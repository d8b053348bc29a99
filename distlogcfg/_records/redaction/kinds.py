"""The kinds of secret that every profile masks: tokens by their prefix, and the rest by their context.

After a name, `value_tests.py` judges the value. To add a kind, add a row to `PREFIXED_TOKENS` or to
`BY_CONTEXT`. The tests try each row's example.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from .patterns import (
    ANY_KEY,
    ARGUMENT,
    BARE_VALUE,
    GAP,
    NAME,
    NAME_HINTS,
    NEXT_ARGUMENT,
    NO_CODE,
    NO_PLACEHOLDER,
    NO_PYTHON_VARIABLE,
    PASSWORD_NAME,
    QUOTED_VALUE,
    SEPARATOR_FOLLOWS,
    WORD_START,
)
from .value_tests import RANDOM_CHARACTERS, is_made_of_words, is_ordinary, is_random, is_sequence

Unless = Callable[[re.Match[str]], bool] | None


class SecretKind(NamedTuple):
    name: str
    example: str
    """A text with `...` in place of the secret, or of all that follows a token's prefix."""
    hints: tuple[str, ...]
    """Plain strings in lower case. Only a text that has one of them is searched."""
    pattern: str
    """Its group `secret` is masked."""
    unless: Unless = None
    """Says that a match is no secret after all."""


def _is_made_of_words(match: re.Match[str]) -> bool:
    """Whether it is a name such as `hf_Qwen2InstructFinetune`, and not as long as a Hugging Face token."""
    return len(match["secret"]) != len("hf_") + 34 and is_made_of_words(match["secret"])


def _is_ordinary(match: re.Match[str]) -> bool:
    return is_ordinary(match["secret"], name=match.string[match.start() : match.start("secret")])


def _before(match: re.Match[str]) -> str:
    """The last few hundred characters before the match."""
    return match.string[max(0, match.start() - 300) : match.start()]


def _is_a_statement(match: re.Match[str]) -> bool:
    """Whether it is an assignment of a variable that a traceback shows under `File "a.py", line 1`."""
    is_variable = all(part.isidentifier() for part in match["secret"].split("."))
    return is_variable and bool(re.search(r'", line \d+.*\n[ |]+(?:\w+, )*[\w.]*\Z', _before(match)))


def _is_no_login(match: re.Match[str]) -> bool:
    """Whether the option belongs to a command whose `-u a:b` has no password, as with `docker run`."""
    line = _before(match).replace("\\\n", " ").rpartition("\n")[2]
    commands = re.findall(
        r"(?<![\w.-])(curl|http|login|docker|podman|nerdctl|sort|uniq|diff|date|rsync|git|python(?=[\d.]*\W*\Z))"
        r"""[\d.]{0,5}["' ]""",
        line,
    )
    return bool(commands) and commands[-1] not in ("curl", "http", "login")


def _is_another_commands(match: re.Match[str]) -> bool:
    """Whether `login` is only a word before another command, as in `on the login node, sbatch -p a100`.

    A real login names a user, or has only options, their values and a server before its `-p`.
    """
    command = re.split("[|;&] |\n", match.string[match.start() : match.end() + 300].replace("\\\n", " "))[0]
    if re.search(_USER_OPTION, command):
        return False
    words = re.findall(r"""[^\s"',\\]+""", match.string[match.start() : match.start("secret")])
    return any(
        not (word.startswith("-") or before.startswith("-") or re.search(_SERVER, word))
        for before, word in pairwise(words)
    )


def _token(name: str, prefixes: str, rest: str, unless: Unless = None) -> SecretKind:
    """A token that starts a word with one of the prefixes, given with spaces between them."""
    starts = prefixes.split()
    pattern = rf"(?:{WORD_START}|(?<=[_-]))(?P<secret>(?:{'|'.join(map(re.escape, starts))}){rest})"
    return SecretKind(name, f"{starts[0]}...", tuple(prefixes.lower().split()), pattern, unless)


def _option(
    name: str, example: str, hints: tuple[str, ...], commands: str, option: str, unless: Unless = None
) -> SecretKind:
    """A short option that is a password only after one of the commands, given with spaces between them."""
    command = "|".join(commands.split())
    other_arguments = rf"(?:(?!{command}|[|;&] )(?:\\\n|.)){{0,300}}?"
    pattern = rf"""(?:{command})(?!\d){other_arguments}[ "']{option}(?!["']?-){ARGUMENT}"""
    return SecretKind(name, example, hints, pattern, unless)


_ALNUM = "[A-Za-z0-9]"
_HEX = "[0-9a-f]"
_BASE64 = "[A-Za-z0-9+/=]"
_URL_SAFE = r"[\w-]"
_DOTTED = r"[\w.-]{19,}[\w-]"
_NO_GIT_HASH = f"(?!{_HEX}{{40}})"

PREFIXED_TOKENS = (
    # Models and experiments
    _token("Hugging Face", "hf_ api_org_", f"{_NO_GIT_HASH}{_ALNUM}{{30,}}", _is_made_of_words),
    _token("Hugging Face OAuth", "hf_oauth_ hf_jwt_", _DOTTED),
    _token("Weights & Biases", "wandb_v1_", _DOTTED),
    SecretKind(
        "OpenAI, Anthropic and others",
        "sk-...",
        ("sk-",),
        rf"{WORD_START}(?P<secret>sk-(?!learn)[\w-]{{0,80}}?{_ALNUM}{{16}}[\w-]*)",
        _is_made_of_words,
    ),
    _token("Groq, Perplexity, Replicate, xAI", "gsk_ pplx- r8_ xai-", f"{_ALNUM}{{36,}}", _is_made_of_words),
    _token("NVIDIA, Pinecone, LangSmith", "nvapi- pcsk_ lsv2_", f"{_URL_SAFE}{{40,}}"),
    _token("Databricks", "dapi", rf"{_HEX}{{32,}}(?:-\d)?"),
    _token("Prefect", "pnu_ pnb_", f"{_ALNUM}{{36,}}"),
    # Code and packages
    _token("GitHub", "ghp_ gho_ ghu_ ghr_", f"{_NO_GIT_HASH}{_ALNUM}{{30,}}", _is_made_of_words),
    _token("GitHub app or fine-grained", "ghs_ github_pat_", _DOTTED),
    _token(
        "GitLab", "glpat- gldt- glrt- glcbt- glptt- glft- gloas- glsoat- glimt- glffct- glagent-", _DOTTED
    ),
    _token("GitLab runner registration", "GR1348941", f"{_URL_SAFE}{{20,}}"),
    _token("PyPI", "pypi-Ag", f"{_URL_SAFE}{{50,}}"),
    _token("npm, RubyGems", "npm_ rubygems_", f"{_ALNUM}{{36,}}"),
    _token("Docker Hub", "dckr_pat_ dckr_oat_", f"{_URL_SAFE}{{20,}}"),
    _token("Artifactory", "AKCp cmVmd", f"{_ALNUM}{{59,}}"),
    # Clouds and vaults
    _token(
        "AWS key ID",
        "AKIA ASIA ABIA ACCA",
        f"[A-Z0-9]{{16}}(?!{_ALNUM})",
        lambda match: is_sequence(match["secret"]),
    ),
    _token("AWS Bedrock", "ABSK bedrock-api-key-", f"{_BASE64}{{100,}}"),
    _token("Google API key", "AIza", f"{_URL_SAFE}{{30,}}"),
    _token("Google OAuth", "ya29. GOCSPX-", _DOTTED),
    SecretKind(
        "Azure client secret",
        "abc8Q~...",
        ("q~",),
        r"(?<![\w~.])(?P<secret>[\w~.]{3}\dQ~[\w~.-]{30,}[\w~-])",
    ),
    _token("DigitalOcean", "dop_v1_ doo_v1_ dor_v1_", f"{_HEX}{{64,}}"),
    _token("Heroku, OpenShift", "HRKU- sha256~", f"{_URL_SAFE}{{36,}}"),
    _token("Pulumi", "pul-", f"{_HEX}{{40,}}"),
    _token(
        "PlanetScale, Doppler", "pscale_tkn_ pscale_pw_ pscale_oauth_ dp.pt. dp.st.", r"[\w.=-]{31,}[\w=-]"
    ),
    _token("Vault", "hvs. hvb.", rf"(?![a-z_]{{24}}){_URL_SAFE}{{24,}}"),
    _token("1Password", "ops_eyJ", r"[\w+/=-]{100,}"),
    _token("age", "AGE-SECRET-KEY-", f"{_ALNUM}{{50,}}"),
    # Monitoring, messages and others
    _token("Grafana", "glc_ glsa_ eyJrIjoi", rf"(?={_BASE64}{{32}})[\w+/=]+"),
    _token("Sentry", "sntrys_ sntryu_", r"[\w+/=]{60,}"),
    _token("Slack", "xoxb- xoxp- xoxa- xoxr- xoxs- xoxo- xoxe- xoxe.xoxb- xoxe.xoxp- xapp-", r"\d[\w-]{9,}"),
    _token("SendGrid", "SG.", rf"{_URL_SAFE}{{22}}\.{_URL_SAFE}{{43,}}"),
    _token("Stripe", "sk_live_ sk_test_ sk_prod_ rk_live_ rk_test_ rk_prod_", f"{_ALNUM}{{20,}}"),
    _token("Linear, Notion", "lin_api_ ntn_", f"{_ALNUM}{{40,}}"),
    _token("Dynatrace", "dt0c01.", _DOTTED),
    _token("Postman", "PMAK-", "[0-9a-f-]{59,}"),
    SecretKind(
        "JSON Web Token",
        "eyJhbGciOiJIUzI1NiJ9.eyJ...",
        ("eyj",),
        rf"{WORD_START}(?P<secret>eyJ[\w-]{{10,500}}\.eyJ[\w.-]*[\w-])",
    ),
)

_QUERY = r"(?:[?&]|&amp;)"
_QUERY_VALUE = r"""(?P<secret>[^\s&"\x1b]+?)(?=[&"\x1b]|</|[,;'>)\]}\\]{0,8}(?:[\s"]|\Z))"""
_SHORT_WORDS = r"""(?:(?:[a-z]{1,15}\d{0,2}|\d{1,8})(?:[_./-]|%2F|(?![^\s&"',;)]))){1,12}(?![^\s&"',;)])"""
"""Such as `train/loss` or `ckpt_100.pt`."""
_LOGIN_OPTION = r"(?:--(?:[a-z]{1,10}-)?(?:user|auth|creds|credentials)|-[sSLkfvi]{0,4}[uU]|-a(?= ))"
_USER_OPTION = rf"""[ "'](?:-u|--user\w*)(?:=|{NEXT_ARGUMENT})["']?[^-"' ]"""
_SERVER = r"^\$|[.:/]\w|localhost"
_DASH_P = "-p ", "-p'", '-p"'
_PROSE = "option|flag|argument|parameter|is|was|must|can|cannot|requires|to|or|and|for|with|if|when|instead"
_NO_HELP = (
    rf"""(?!["']?-|(?:{_PROSE}|[A-Z_]{{0,40}}(?:PASSWORD|PASSWD|KEY|TOKEN|SECRET))[.,`\]]{{0,3}}(?!\S))"""
)
"""Refuses the next option, and a text about the option: `the --password option`, `[--token TOKEN]`."""
_ASSIGNED = r"""\\?["']?\]?[ \t]{0,40}(?:=>?|:=?)[ \t]{0,40}"""
_NO_PATH = r"""(?!\\?["']?(?:[/~]|\.{1,2}(?!\w)|[A-Z]:\\))"""

BY_CONTEXT = (
    SecretKind(
        "PEM private key",
        "-----BEGIN PRIVATE KEY-----...-----END",
        ("private key",),
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
        r"(?P<secret>[\w\s+/=:,\\]+(?:-\w[\w\s+/=:,\\]*){0,9})"
        r"(?:(?=-----END)|(?<!\s))",  # a key that is cut short leaves its line's end alone
    ),
    # URLs
    SecretKind(
        "password in a URL",
        "postgres://app:...@db/x",
        ("://",),
        r"""://[^\s/:"'<>\[]*:(?!\d+[?#,;/]|/)"""  # neither a port nor a drive
        r"""(?P<secret>[^\s/"]+|(?:(?!://)[^\s"@])+)@(?!sha256:)""",
    ),
    SecretKind(
        "token as a URL's user",
        "https://...@example.com/a",
        ("://",),
        r"https?://(?P<secret>(?=[A-Za-z_-]{0,40}\d)[\w-]{12,}|[\w-]{24,})@(?!sha256:)",
    ),
    SecretKind(
        "webhook",
        "https://hooks.slack.com/services/...",
        ("hooks",),
        r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks)/"
        r"(?P<secret>[\w/-]{20,})",
    ),
    SecretKind(
        "secret in a URL's query",
        "GET /v1?token=...&page=2",
        ("?", "&"),
        rf"{_QUERY}(?:[\w.-]{{0,40}}?{NAME}|(?i:(?:id_|oauth_)?token|auth|authorization|pass|pwd?|credentials?))="
        rf"{NO_PLACEHOLDER}{_QUERY_VALUE}",
    ),
    SecretKind(
        "key in a URL's query, unless it is a short word or a few",
        "GET /v1?key=...&page=2",
        ("?", "&"),
        rf"{_QUERY}(?i:(?:app|auth|client|license)?[_-]?key|code|appid|session_?id|ticket|hmac)="
        rf"(?!{_SHORT_WORDS}){NO_PLACEHOLDER}{_QUERY_VALUE}",
    ),
    SecretKind(
        "signature of a URL",
        "https://a.blob.core.windows.net/c?sv=2024&sig=...",
        ("?", "&", ";sig", "-signature="),
        rf"(?i:[?&;]sig|[?&;]signature|x-(?:amz|goog)-signature)={_QUERY_VALUE}",
    ),
    # Headers
    SecretKind(
        "Authorization header",
        "Authorization: Basic ...",
        ("authoriz",),
        r"""(?i:authorization\\?["']?[=:,] *b?\\?["']?(?:bearer|basic|token|apikey) )"""
        r"(?P<secret>[\w.~+/=-]+)",
    ),
    SecretKind(
        "bearer token",
        "sent bearer ... to the hub",
        ("bearer",),
        r"(?i:\bbearer )(?=[\w.~+/-]{8})"
        r"(?![A-Za-z][a-z-]{0,18}(?![\w~+/-]|\.\w))"  # no plain word
        r"(?P<secret>[\w.~+/=-]+)",
    ),
    # Command lines
    SecretKind(
        "user and password in an option",
        "curl -u bob:... https://example.com",
        ("-u ", "-u'", '-u"', "-user", "-auth", "-cred", "curl"),
        rf"""(?<![\w-]){_LOGIN_OPTION}(?:=|{NEXT_ARGUMENT})?(?P<quote>["'])?"""
        rf"(?!\d+:\d+(?!\w))[\w.@\\$-]{{0,80}}:(?!//){NO_PLACEHOLDER}"  # neither IDs nor a URL
        r"""(?P<secret>(?(quote)(?:(?!(?P=quote)).)+|\S+?(?=\s|\Z|["'][,)\]}]{0,8}(?!\S))))""",
        _is_no_login,
    ),
    SecretKind(
        "option with a secret's name",
        "serve.py --api-key ... --port 80",
        NAME_HINTS,
        rf"--(?!no-|ask-|use[_-])(?:[\w.-]{{0,40}}?{NAME}|token|pass|pwd){NEXT_ARGUMENT}{_NO_HELP}{ARGUMENT}",
        _is_ordinary,
    ),
    _option("MySQL's -p", "mysql -u root -p... db", ("mysql", "mariadb"), "mysql mariadb", "-p"),
    _option(
        "-p of a login",
        "docker login -u bob -p ...",
        _DASH_P,
        "login",
        f"-p{NEXT_ARGUMENT}",
        _is_another_commands,
    ),
    _option(
        "-p of other clients", "sshpass -p ... ssh", _DASH_P, "sshpass twine mongo", f"-p{NEXT_ARGUMENT}"
    ),
    _option("Redis's -a", "redis-cli -a ... ping", ("redis-cli",), "redis-cli", f"-a{NEXT_ARGUMENT}"),
    # Connection strings
    SecretKind(
        "password in braces in a connection string",
        "Uid=sa;Pwd={...};Encrypt=yes",
        ("pwd", "passw"),
        r"(?i:; ?(?:pwd|password)|(?:pwd|password)(?= ?= ?\{[^}]{1,200}\};)) ?= ?"
        r"\{(?P<secret>(?:[^}\n]|\}\}){1,200})\}",
    ),
    SecretKind(
        "password in a connection string, which may have spaces",
        "Server=db;Uid=sa;Pwd=...;Encrypt=yes",
        ("pwd", "passw"),
        rf"""(?i:;(?:pwd|password))=(?![\s"'{{]|/\w{{1,40}}/){NO_PLACEHOLDER}"""
        r"""(?P<secret>[^;=\n"]{1,200})(?=;)""",
    ),
    SecretKind(
        "password before a database's address",
        "app:...@tcp(db:3306)/x",
        ("@tcp(", "jdbc:"),
        r"(?::thin:\w{1,40}/|\w:(?=\S{1,200}@tcp\())(?!thin:)(?P<secret>\S{1,200})@",
    ),
    # Names with values
    SecretKind(
        "quoted value",
        "Namespace(db_password='...', seed=1)",
        NAME_HINTS,
        rf"(?:{NAME}{_ASSIGNED}|(?i:(?<![a-z])pwd){_ASSIGNED}{_NO_PATH})\[?b?{QUOTED_VALUE}",
        _is_ordinary,
    ),
    SecretKind(
        "value after =",
        "PGPASSWORD=... psql",
        NAME_HINTS,
        rf"(?:{NAME}=|(?i:(?<![a-z])pwd)={_NO_PATH})(?!= |>\s){BARE_VALUE}",
        _is_ordinary,
    ),
    SecretKind(
        "value after = with spaces",
        "password = ...",
        NAME_HINTS,
        rf"(?:{NAME}|(?i:(?<![a-z])pwd)(?![ \t=]{{1,80}}[/~.]))"
        r"(?:[ \t]{1,40}=(?!=)[ \t]{0,40}|=[ \t]{1,40}(?![\w.-]{1,40}=[^\s=]))"  # no `password= user=bob`
        rf"{NO_PYTHON_VARIABLE}{BARE_VALUE}",
        lambda match: _is_ordinary(match) or _is_a_statement(match),
    ),
    SecretKind(
        "value after a colon, unless it could be prose",
        "using password: ... for bob",
        NAME_HINTS,
        rf"(?:{NAME} {{0,40}}: {{0,40}}(?=[^\s\d]{{0,40}}\d)(?=\S{{10}})"  # long, with a digit
        rf"|{PASSWORD_NAME} {{0,40}}: {{0,40}}(?=\S{{6}})(?=[A-Za-z]{{0,40}}(?:[\d!#$%&*+@^~]|[;,]\w))"
        rf"""|{NAME}["']: ?(?=\d)){BARE_VALUE}""",  # a number in JSON
        _is_ordinary,
    ),
    SecretKind(
        "line of YAML",
        "  api_key: ...  # prod",
        NAME_HINTS,
        rf"(?m:^)[ \t]{{0,40}}(?:- ){{0,3}}[\w.-]{{0,70}}?{NAME}: {NO_PLACEHOLDER}"
        r"""(?!["']|[\[{]\S{0,200}[\]}](?!\S))(?P<secret>\S*[^\s:])(?= +#|\r|(?m:$))""",
        _is_ordinary,
    ),
    SecretKind(
        "Megatron's table of arguments",
        "  wandb_api_key .. ...",
        NAME_HINTS,
        rf"{NAME} \.{{2,80}} {BARE_VALUE}",
        _is_ordinary,
    ),
    SecretKind(
        "random value after any name that may be a secret's",
        "MY_SERVICE_KEY=...",
        (*NAME_HINTS, "wandb login"),
        rf"(?:{NAME}|(?i:api key|wandb login)|(?<=[\w-]){ANY_KEY}|{ANY_KEY}{SEPARATOR_FOLLOWS})"
        rf"{GAP}{NO_CODE}(?P<secret>{RANDOM_CHARACTERS})",
        lambda match: not is_random(match["secret"]),
    ),
)
