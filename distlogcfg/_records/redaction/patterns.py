"""The pieces of regular expression from which `kinds.py` builds its patterns.

To keep a search linear in time, a repeat either has an upper bound, or ends in a match that uses up what it
has read, or stops before the next place where the pattern could start.
"""


def _after(words: str) -> str:
    """Matches right after one of the words, and takes a `_` or a `-` that follows."""
    return f"(?:{'|'.join(f'(?<={word})' for word in words.split('|'))})[_-]?"


# Names. A pattern starts at a name's last word and looks back, which is faster than trying each first word.

_SERVICES = "hf|github|gitlab|wandb|mlflow|comet|neptune|slack|openai|anthropic|aws"
_ACCOUNTS = "db|pg|mysql|postgres|redis|mongo|smtp|ftp|ssh|proxy|admin|root|user"
_TOKEN_USES = "access|auth|api|refresh|session|security|bearer|hub|tracking|bot|private"
_KEY_USES = "api|access|secret|private|account|subscription"

COLOUR = r"(?:\x1b\[[0-9;]{0,20}m)?"
"""A terminal's colour code, if there is one."""
WORD_START = r"(?:(?<![\w-])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=[\d\[]m))"
"""The start of a word, also right after an escape or a colour code."""
_WORD_END = r"""(?=\.?[,;)\]}]{0,8}(?:[\s"'`\\\x1b]|\Z)|[,;&][\w.-]{1,40}=)"""

PASSWORD_NAME = rf"(?i:pass(?:word|wd|phrase)s?|(?=[_-]?p){_after(_ACCOUNTS)}(?:pass|pwd))"
"""How the name of a password ends. Alone, `pass` is a forward pass and `pwd` a folder."""
_KEY_NAME = (
    rf"(?i:secrets?|jwt(?<![a-z]jwt)"
    rf"|(?=[_-]?key){_after(_KEY_USES)}keys?"
    rf"|(?=[_-]?token){_after(f'{_TOKEN_USES}|{_SERVICES}')}token)"
)
"""How the name of a key ends. Alone, `token` is a piece of text and `key` belongs to a dict."""
_LAST_WORD = "(?=[_-]?(?i:pass|pwd|secret|jwt|key|token))"
NAME = rf"{_LAST_WORD}(?:{PASSWORD_NAME}|{_KEY_NAME}){COLOUR}"
"""The name of a password or a key."""
ANY_KEY = r"(?i:token|(?=key)(?<!cache)(?<!cache[_ -])(?<!public)(?<!public[_ -])keys?)"
"""The end of a name that may be a secret's. A cache's key and a public one are random too, and no secret."""
_SEPARATORS = "=:.,[]|\"'\\\t\x1b│┃║"
"""What can stand right after a name that has a value, other than a space."""
NAME_HINTS = (
    *("passw", "passp", "pwd", "secret", "key", "jwt"),
    *(f"{word}{separator}" for word in ("token", "pass") for separator in _SEPARATORS),
    *("token ", "_pass ", "-pass ", *(f"{account}pass " for account in _ACCOUNTS.split("|"))),
)
"""Only a text that has one of these, in lower case, is searched for a name with a value.

They leave out common words such as `tokens`, `passed` and `forward pass`, so that most lines need no search.
"""

# What stands where a value could, and is no secret

_STATE = (
    r"(?i:none|null|true|false|yes|no|not|missing|unset|set|empty|required|provided|found|invalid|expired|ok)"
)
_VARIABLE = r"\$?[A-Z]{1,30}(?:_[A-Z]{1,30}){1,9}|\$(?:[A-Z]{0,20}(?:PASS|PASSWORD|PWD|TOKEN|KEY|SECRET))"
_PLACEHOLDER = (
    r"<[^>\n]{0,200}>|\$?\{[^}\n]{0,200}\}\}?|\$\([^)\n]{0,200}\)|%(?:\(\w{1,40}\))?[sr]|\[[A-Z]{1,20}\]"
)
NO_PLACEHOLDER = rf"(?!(?:{_STATE}|[01]|{_VARIABLE}|{_PLACEHOLDER}){_WORD_END})"
"""Refuses `None`, `missing`, `1`, `HF_TOKEN`, `$PASSWORD`, `<token>`, `{password}` and `%s`."""

_CALL = (
    r"(?:[A-Za-z_][\w.]{0,80})?"
    r"""(?:(?:\(.{0,200}?\)|\[.{0,200}?\]|\{.{0,200}?\})(?![^\s,.;:)\]}"'\[(])"""  # brackets that close
    r"|[(\[{](?:.{0,200},)?(?m:$))"  # or that go on in the next line
)
_ATTRIBUTE = (
    r"(?:self|args|cfg|config|settings|opts?|os)\.[A-Za-z_]"
    r"|[a-z_.]{1,40}\.[a-z_]{0,40}(?:key|token|password|secrets?)[,)]?(?!\S)"
)
_SECRETS_VARIABLE = r"(?:[a-z_.]{0,40}[_.])?(?:key|token|password|passwd|pwd|pw)"
_PASSED_ON = rf"{_SECRETS_VARIABLE}(?:\)|,(?!\S)| (?:or|if) )|[a-z_]{{0,40}}secrets? (?:or|if) "
NO_CODE = rf"""(?!{_CALL}|{_ATTRIBUTE}|{_PASSED_ON}|await |lambda[ :]|[bfr]["'])"""
"""Refuses the source that a traceback shows: `getpass()`, `os.environ["KEY"]`, `args.key`, `api_key)`."""
NO_VARIABLE = rf"(?!(?:{_SECRETS_VARIABLE}|(?<=secret = )[a-z_]{{0,40}}secret)(?!\S))"
"""Refuses the right side of `self.password = password`."""

# Values. The group `secret` is what gets masked.

_CLOSING = r"""[,;)\]}]{0,8}(?:[\s\x1b]|\Z|\\?["'](?:[\s,;:)\]}]|\Z))"""
_NEXT_SETTING = (
    r"[,;&][A-Za-z][A-Za-z_.-]{1,40}=[^=\s]"
    r"|;[A-Z][a-z]{1,20}(?: [A-Z][A-Za-z]{1,20}){1,2}="  # `;Initial Catalog=`
    r"|(?<=\*\*\*)&"  # the rest of a URL's query, whose secret is masked already
)
BARE = rf"""(?!\\?["']|{_CLOSING}|{_NEXT_SETTING})(?P<secret>\S+?)(?={_CLOSING}|{_NEXT_SETTING})"""
"""A value with any punctuation inside.

It ends at a space, less the brackets and quotes that close there, or at the next setting, such as
`;Database=`.
"""
BARE_VALUE = f"{COLOUR}{NO_PLACEHOLDER}{NO_CODE}{BARE}"

QUOTED_VALUE = (
    rf"""(?P<quote>\\?["'])(?![\s,)]{{1,8}}(?:\s|\Z)|\s|(?P=quote)){NO_PLACEHOLDER}"""
    r"(?P<secret>(?:\\.|[^\\\n]){1,4096}?|.{1,4096}?)(?P=quote)"
)
"""Anything between two quotes on one line. The quote that closes `input("Password: ")` opens no value."""

ARGUMENT = (
    rf"""(?P<quote>["'])?{NO_PLACEHOLDER}(?(quote)|(?![\s"']))"""
    rf"""(?P<secret>(?(quote)(?:(?!(?P=quote)).){{1,4096}}|\S+?(?=\s|\Z|["'][,)\]}}]{{0,8}}(?!\S))))"""
)
"""One argument of a command, in quotes or not."""
NEXT_ARGUMENT = r"""(?: {1,8}|["'], ?(?=["']))"""
"""What parts two arguments, in a shell or in a Python list."""

_TABLE_LINES = "|\u2500-\u257f"
GAP = rf"""(?:[ \t\\"'\[\],.:={_TABLE_LINES}]|\x1b\[[0-9;]{{0,20}}m|(?<==)>|b(?=["'])){{1,150}}"""
"""What parts a name from its value in a setting, a list or a table."""
SIGN_FOLLOWS = rf"""(?=(?:[ \t\\"'\]]|\x1b\[[0-9;]{{0,20}}m){{0,150}}[:={_TABLE_LINES}])"""
"""Matches where that gap is more than the space between two words of a sentence."""
