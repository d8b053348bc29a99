"""The pieces of regular expression from which `kinds.py` builds its patterns.

A pattern is a name, a separator, some refusals (`NO_...`) of what is no secret, and a value. Only the value's
group `secret` is masked.

A search must take linear time. So every repeat has an upper bound, or cannot fail once it has read far, or
stops before the next place where the pattern could start.
"""


def _after(words: str) -> str:
    """Matches right after one of the words, and takes a `_` or a `-` that follows.

    Each word gets a look-behind of its own, since those must have a fixed width.
    """
    return f"(?:{'|'.join(f'(?<={word})' for word in words.split('|'))})[_-]?"


# Names. A pattern starts at a name's last word and looks back, which is faster than trying each first word.
# The look-aheads here, such as `(?=[_-]?key)`, only make a search fail sooner.

_SERVICES = "hf|github|gitlab|wandb|mlflow|comet|neptune|slack|openai|anthropic|aws"
_ACCOUNTS = "db|pg|mysql|postgres|redis|mongo|smtp|ftp|ssh|proxy|admin|root|user"
_TOKEN_USES = "access|auth|api|refresh|session|security|bearer|hub|tracking|bot|private"
_KEY_USES = "api|access|secret|private|account|subscription"

COLOUR = r"(?:\x1b\[[0-9;]{0,20}m)?"
"""A terminal's colour code, if there is one."""
WORD_START = r"(?:(?<![\w-])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=[\d\[]m))"
"""The start of a word, also right after an escape or a colour code."""
_END_OF_PLACEHOLDER = r"""(?=\.?[,;)\]}]{0,8}(?:[\s"'`\\\x1b]|\Z)|[,;&][\w.-]{1,40}=)"""
"""What must follow a placeholder for it to be the whole value, so that `none5x` is still masked."""

PASSWORD_NAME = rf"(?i:pass(?:word|wd|phrase)s?|(?=[_-]?p){_after(_ACCOUNTS)}(?:pass|pwd))"
"""How the name of a password ends. Alone, `pass` is a forward pass and `pwd` a folder."""
_KEY_NAME = (
    rf"(?i:secrets?|jwt(?<![a-z]jwt)"
    rf"|(?=[_-]?key){_after(_KEY_USES)}keys?"
    rf"|(?=[_-]?token){_after(f'{_TOKEN_USES}|{_SERVICES}')}token)"
)
"""How the name of a key ends. Alone, `token` is a piece of text and `key` belongs to a dict."""
_AT_LAST_WORD = "(?=[_-]?(?i:pass|pwd|secret|jwt|key|token))"
NAME = rf"{_AT_LAST_WORD}(?:{PASSWORD_NAME}|{_KEY_NAME}){COLOUR}"
"""The name of a password or a key."""
ANY_KEY = r"(?i:token|(?=key)(?<!cache)(?<!cache[_ -])(?<!public)(?<!public[_ -])keys?)"
"""Any other name that ends in `key` or `token`. Its value is masked only if it looks random.

A cache key and a public key are left out, since they look random and are no secrets.
"""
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

_STATUS_WORD = (
    r"(?i:none|null|true|false|yes|no|not|missing|unset|set|empty|required|provided|found|invalid|expired|ok)"
)
_ENV_VARIABLE = r"\$?[A-Z]{1,30}(?:_[A-Z]{1,30}){1,9}|\$(?:[A-Z]{0,20}(?:PASS|PASSWORD|PWD|TOKEN|KEY|SECRET))"
_PLACEHOLDER = (
    r"<[^>\n]{0,200}>|\$?\{[^}\n]{0,200}\}\}?|\$\([^)\n]{0,200}\)|%(?:\(\w{1,40}\))?[sr]|\[[A-Z]{1,20}\]"
)
NO_PLACEHOLDER = rf"(?!(?:{_STATUS_WORD}|[01]|{_ENV_VARIABLE}|{_PLACEHOLDER}){_END_OF_PLACEHOLDER})"
"""Refuses `None`, `missing`, `1`, `HF_TOKEN`, `$PASSWORD`, `<token>`, `{password}` and `%s`."""

_CALL_OR_BRACKETS = (
    r"(?:[A-Za-z_][\w.]{0,80})?"
    r"""(?:(?:\(.{0,200}?\)|\[.{0,200}?\]|\{.{0,200}?\})(?![^\s,.;:)\]}"'\[(])"""  # brackets that close
    r"|[(\[{](?:.{0,200},)?(?m:$))"  # or that go on in the next line
)
_ATTRIBUTE = (
    r"(?:self|args|cfg|config|settings|opts?|os)\.[A-Za-z_]"
    r"|[a-z_.]{1,40}\.[a-z_]{0,40}(?:key|token|password|secrets?)[,)]?(?!\S)"
)
_PYTHON_VARIABLE = r"(?:[a-z_.]{0,40}[_.])?(?:key|token|password|passwd|pwd|pw)"
_IN_EXPRESSION = rf"{_PYTHON_VARIABLE}(?:\)|,(?!\S)| (?:or|if) )|[a-z_]{{0,40}}secrets? (?:or|if) "
"""A variable in a call or an expression: `api_key)`, `token or ...`.

A bare `secret` may be a real password.
"""
NO_CODE = rf"""(?!{_CALL_OR_BRACKETS}|{_ATTRIBUTE}|{_IN_EXPRESSION}|await |lambda[ :]|[bfr]["'])"""
"""Refuses the source that a traceback shows: `getpass()`, `os.environ["KEY"]`, `args.key`, `api_key)`."""
NO_PYTHON_VARIABLE = rf"(?!(?:{_PYTHON_VARIABLE}|(?<=secret = )[a-z_]{{0,40}}secret)(?!\S))"
"""Refuses the right side of `self.password = password`."""

# Values. The group `secret` is what gets masked.

_END_OF_VALUE = r"""[,;)\]}]{0,8}(?:[\s\x1b]|\Z|\\?["'](?:[\s,;:)\]}]|\Z))"""
_NEXT_SETTING = (
    r"[,;&][A-Za-z][A-Za-z_.-]{1,40}=[^=\s]"
    r"|;[A-Z][a-z]{1,20}(?: [A-Z][A-Za-z]{1,20}){1,2}="  # `;Initial Catalog=`
    r"|(?<=\*\*\*)&"  # the rest of a URL's query, whose secret is masked already
)
BARE = rf"""(?!\\?["']|{_END_OF_VALUE}|{_NEXT_SETTING})(?P<secret>\S+?)(?={_END_OF_VALUE}|{_NEXT_SETTING})"""
"""A value without quotes, which may have any punctuation inside.

It ends at a space, without the brackets and quotes that close there, or at the next setting, such as
`;Database=`.
"""
BARE_VALUE = f"{COLOUR}{NO_PLACEHOLDER}{NO_CODE}{BARE}"

QUOTED_VALUE = (
    rf"""(?P<quote>\\?["'])(?![\s,)]{{1,8}}(?:\s|\Z)|\s|(?P=quote)){NO_PLACEHOLDER}"""
    r"(?P<secret>(?:\\.|[^\\\n]){1,4096}?|.{1,4096}?)(?P=quote)"
)
"""Anything between two quotes on one line. The quote that closes `input("Password: ")` opens no value.

The first branch skips escaped quotes, and the second is for a value that ends in a backslash.
"""

ARGUMENT = (
    rf"""(?P<quote>["'])?{NO_PLACEHOLDER}(?(quote)|(?![\s"']))"""
    rf"""(?P<secret>(?(quote)(?:(?!(?P=quote)).){{1,4096}}|\S+?(?=\s|\Z|["'][,)\]}}]{{0,8}}(?!\S))))"""
)
"""One argument of a command: up to its closing quote if it has an opening one, and otherwise up to a space.
"""
NEXT_ARGUMENT = r"""(?: {1,8}|["'], ?(?=["']))"""
"""What separates two arguments, in a shell or in a Python list."""

_BORDER_CHARACTERS = "|\u2500-\u257f"
"""The characters with which tables are drawn, for use inside `[...]`."""
GAP = rf"""(?:[ \t\\"'\[\],.:={_BORDER_CHARACTERS}]|\x1b\[[0-9;]{{0,20}}m|(?<==)>|b(?=["'])){{1,150}}"""
"""What separates a name from its value in a setting, a list or a table.

That includes `=>` and the `b` of `b"..."`.
"""
SEPARATOR_FOLLOWS = rf"""(?=(?:[ \t\\"'\]]|\x1b\[[0-9;]{{0,20}}m){{0,150}}[:={_BORDER_CHARACTERS}])"""
"""Matches before a `:`, a `=` or a table's border, which a word in a sentence does not have."""
