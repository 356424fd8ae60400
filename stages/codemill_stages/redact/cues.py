"""Reads the words around a literal, and says how random it must look to be taken for a secret.

No syntax is assumed. `token = "…"`, `<key>token</key><string>…` and "the token is …" all have the
cue "token" near the literal, and `commit = "…"` has a label that explains it.
"""

import re

from codemill_stages.redact.source import compiled

#: The randomness that a literal needs if it is given straight to a password, if its statement has
#: a cue, if its block or comment has, and if only another statement nearby has.
PASSWORD, NAMED, RELATED, NEAR = 6, 10, 16, 24
#: How many bytes before and after a literal can matter.
BEFORE, AFTER = 1000, 120

# These match text in lower case, with the words of a name parted by `_`. END ends a word.
_FOREIGN = r"contrase(?:[^\s=:\x22\x27]{1,8}a)?|senha|пароль|密码|密钥"
_END = "(?:[^a-z]|$)"
#: These mean a password wherever they stand. `pass` and `pw` have to be words of their own.
PASSWORD_WORDS = rf"passw(?:d|or[dt])|pass_?phrase|pwd|{_FOREIGN}"
_PASSWORD = rf"{PASSWORD_WORDS}|(?:(?:^|[^ym])pass|(?:\b|_)pw){_END}"
_CUE = (
    rf"{_PASSWORD}|identified|secret|credential|bearer|authorization|private-lines|string_data|secure_string"
    rf"|sensitive|(?:token|auth|(?:\b|_)(?:creds?|salt|psk)|(?:[a-z][_-]|api ?|app)keys?){_END}"
)
#: These speak only for a literal in their own statement.
_WEAK_CUE = (
    rf"(?:keys?|tokens|log_?[io]n|connect(?:ion)?|\bsign(?:er|ing)?|[ne]crypt){_END}|hmac|jwt"
    r"|authenticate|cipher|hooks?/|(?:mongo|login|redis).* -[pa]\W*$| --?u(?:ser)? \S+:$"
)
#: A very random argument of a call that names one of these is likely to be its password.
_ACCOUNT = r"user|admin|root|client|account|cookie|ftp|dsn|sql|redis|db\b"
_PASSWORD_LABEL = (
    rf"(?:{_PASSWORD}|secret|identified(?: with \w+)? by)(?: is|\W+(?:value|default|string))?"
    r"""(?:[ \t"'`=:(\]\\>-]|["'],|[=:(]\n)*$|(?:mysql|maria|mongo|sshpass).* -p["']?$"""
)
#: Every cue has one of these in it, in any text.
STEMS = (
    rf"(?i)secret|pass|pw(?-i:{_END})|token|key|cred|auth(?:(?-i:[^o])|oriz|$)|bearer|identified"
    r"|salt|psk|log_?[io]n|connect|\bsign|[ne]crypt|cipher|hmac|jwt|hook|private-|sensitive"
    rf"|string_?data|secure_?string|maria|mongo| --?u |{_ACCOUNT}|{PASSWORD_WORDS}"
)
_HARMLESS = (
    r"(?:hash(?:e[sd])?|sha|md5|digest|checksum|integrity|commits?|version|path|file|name|class"
    r"|regexp?|pattern|alphabet|chars(?:et)?|fingerprint|thumbprint|etag|image|model|address"
    r"|(?:\b|_)(?:[gu]*ids?|ur[il]|h?ref|src|rev|revision|re|sum|type|cert|certificate|arn))\d*"
)
_HARMLESS_LABEL = rf"""(?:{_HARMLESS}[^a-z,;]*(?:[a-z][a-z]?["'])?|\w@)$"""
#: What has a cue in it but stands for something else. The last is a package before its hash.
_NO_CUE = re.compile(
    r"(?:(?<![a-z])pub|public|publishable|site|host|cache|primary|foreign|sort|partition|row|object"
    r"|idempotency|storage|file|[gp][gp][gp]|s3|translation|max|next|page)[_ -]?(?:key|token)\w*+"
    r"|hashed_password"
    rf"|(?:key|token|secret|password)s?(?:[_-][a-z]+)?[_-]?{_HARMLESS}(?![\w-])"
    r"|(?<=[a-z])/[\w.-]++(?= $)".encode()
)
#: Where a name's next word starts, and base64, which spells any short word by chance.
_HUMP_OR_NOISE = re.compile(
    rb"\b(?=[A-Za-z+/]*+\d[\d+/]*+[A-Za-z+/]++\d)[A-Za-z\d+/]{20,}"
    rb"|(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])"
)
#: A field that holds the value, where another field holds the name.
_HOLDER = re.compile(rb"(?i)(?:value|default|string|data|return|^)\W*\Z")
#: Tells a line by itself, as the lexer would have to read the file from its start for each value.
_COMMENT = re.compile(rb"\s*(?:#|//|/?\*|<!--|--)")
#: A line that only goes on with the statement above it, such as an argument.
_CONTINUES = re.compile(rb"""[^a-zA-Z]*+\Z|\s*+(?:["'][^"']*+["']|[\w.$]++),\s*+["']?\Z""")


def is_cued(text: bytes, start: int, end: int, score: int) -> bool:
    """Whether the literal between two offsets has a cue that is near enough for its randomness."""
    lines = text[max(start - BEFORE, 0) : start].split(b"\n")
    own = 1  # how many of the lines are the literal's statement
    while own < min(len(lines), 6) and _CONTINUES.match(lines[-own]):
        own += 1
    statement = b" ".join(map(bytes.lstrip, lines[-own:]))[-100:]
    searches = [(_PASSWORD_LABEL, b"\n".join(lines[-2:])[-100:])]
    if score >= NAMED:
        searches.append((_CUE, statement))
    if score >= RELATED:
        rest, *below = text[end : end + AFTER].split(b"\n")[:2]
        around = [*lines[-own - 3 :], *below]
        if score < NEAR and not _HOLDER.search(lines[-1][-40:]):
            around = [*filter(_COMMENT.match, lines[-own - 1 :])]
        around = [line[-200:] for line in (*_heads(lines), *around, rest[:60], b"")]
        searches += [(_WEAK_CUE, statement), (_CUE, b"\n".join(around))]
    if score >= NEAR:
        searches.append((rf"(?:{_ACCOUNT}).*[,(] ?[\"']$", statement))
    return any(
        compiled(STEMS).search(words) and compiled(cue).search(_spelled_out(words))
        for cue, words in searches
    ) and not is_harmless(b" ".join(lines[-min(own, 2) :]))


def is_harmless(line: bytes) -> bool:
    """Whether the line ends in a label such as `sha256 =`, which explains a random value."""
    return bool(compiled(_HARMLESS_LABEL).search(_spelled_out(line[-40:])))


def _spelled_out(text: bytes) -> bytes:
    """`apiKey` becomes `api_key`, and a name such as `publicKey` or `tokenUrl` becomes `name`."""
    return _NO_CUE.sub(b"name", _HUMP_OR_NOISE.sub(b"_", text).lower())


def _heads(lines: list[bytes]) -> list[bytes]:
    """The lines that open the two innermost blocks around the last line, by their indentation."""
    heads, depth = [], BEFORE
    for line in reversed(lines):
        if (words := line.lstrip(b" \t\r-")) and len(line) - len(words) < depth:
            depth = len(line) - len(words)
            heads.append(line)
    return heads[1:3]
