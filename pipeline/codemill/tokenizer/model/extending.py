"""Changes to an existing tokenizer that keep its ids, such as appending control tokens."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from tokenizers import Tokenizer

from codemill.errors import UsageError, suggest
from codemill.options import checked
from codemill.syntax.indent import Mode
from codemill.syntax.languages import KINDS
from codemill.syntax.rules import Rules
from codemill.tokenizer.format import controls as c
from codemill.tokenizer.model import bytelevel
from codemill.tokenizer.model.families import family_of
from codemill.tokenizer.model.settings import Settings
from codemill.tokenizer.model.vocabulary import Vocabulary


def _check_not_text(vocabulary: Vocabulary, tokens: Iterable[str]) -> None:
    """Text that spells a control token is encoded in smaller pieces. A character has none."""
    for token in tokens:
        text = bytelevel.read(token).decode(errors="replace") if vocabulary.byte_level else token
        if min(len(token), len(text)) < 2:
            raise UsageError(f"{token!r} is needed for text, so it cannot be a control token.")


def with_roles(vocabulary: Vocabulary, roles: Mapping[str, str]) -> Vocabulary:
    """Name the tokens that play roles such as `eos` or `fim_prefix`."""
    known = {name.strip("<>"): name for name in (*c.all_controls(), c.FIM_END) if "/" not in name}
    for role, token in roles.items():
        if role not in known:
            raise UsageError(f"there is no role {role!r}. {suggest(role, known)}")
        if token not in vocabulary.ids:
            raise UsageError(f"this tokenizer has no token {token!r} to play the role {role}.")
    controls = vocabulary.settings.controls | {known[role]: token for role, token in roles.items()}
    _check_not_text(vocabulary, roles.values())
    steering = [own for name, own in controls.items() if name not in (c.BOS, c.PAD, c.UNK)]
    if twice := [token for token in roles.values() if steering.count(token) > 1]:
        raise UsageError(
            f"{twice[0]!r} cannot play two roles. Add tokens of their own with `extend`."
        )
    return vocabulary.with_settings(controls=controls)


def with_path_comments(vocabulary: Vocabulary, wanted: bool) -> Vocabulary:
    """Naming files by comments, if that is wanted and is the only way that its family knows."""
    family, layout = family_of(vocabulary.ids), vocabulary.settings.layout
    if not (family and family.knows_comments) or c.FILE_SEP in vocabulary.controls:
        return vocabulary
    return vocabulary.with_settings(layout=layout.model_copy(update={"path_in_comment": wanted}))


def widened(vocabulary: Vocabulary, available: Rules) -> Rules:
    """Its own rules, and the `available` ones for the languages that it lacks."""
    return Rules({**available.descriptions, **vocabulary.rules.descriptions})


def extended(
    vocabulary: Vocabulary,
    tags: Collection[str],
    indent: Mode | None,
    indent_unit: str | None = None,
    special_tokens: Sequence[str] = (),
    *,
    only: Collection[str] | None = None,
    shared: bool = False,
    rules: Rules | None = None,
) -> Vocabulary:
    """Append the control tokens that it lacks, and store those of `rules` that it lacks.

    `only` leaves out all tokens but those that it names and those that the tags and the indent mode
    need. The shared tags come only if one of them is needed or `shared` is set, and a BOS never.
    """
    controls, languages = vocabulary.settings.controls, vocabulary.settings.languages
    if rules and (tags or indent):
        languages = rules.stored() | languages
    wanted = {*c.annotation_controls(tags, indent, languages), *(only or ())}
    if only is None:
        unused = c.SHARED if wanted.isdisjoint(c.SHARED) and not shared else ()
        wanted |= {*c.all_controls()}.difference(unused)
    wanted -= {*controls, c.BOS, c.UNK}
    missing = [name for name in c.all_controls() if name in wanted]
    if not vocabulary.byte_level and (missing or only is None):
        raise UsageError(
            "only a byte-level BPE can be extended: others change the text wherever a tag cuts it."
        )
    _check_not_text(vocabulary, special_tokens)
    tokenizer = Tokenizer.from_str(vocabulary.definition)
    tokenizer.add_special_tokens([*missing, *special_tokens])
    changes = {
        "controls": controls | {name: name for name in missing},
        "tags": tuple(kind for kind in KINDS if kind in tags),
        "indent": indent,
        "indent_unit": indent_unit,
        "languages": languages,
    }
    settings = checked(Settings, "extend", vocabulary.settings.model_dump() | changes)
    return Vocabulary(tokenizer.to_str(), settings)
