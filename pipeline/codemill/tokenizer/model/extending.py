"""Changes to an existing tokenizer that keep its ids, such as appending control tokens."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from tokenizers import Tokenizer

from codemill.errors import UsageError, suggest
from codemill.options import checked
from codemill.standalone.codemill_decoder import bytes_of
from codemill.syntax.description import ordered_kinds
from codemill.syntax.indent import Mode
from codemill.syntax.rules import Rules
from codemill.tokenizer.format import controls as c
from codemill.tokenizer.format.layout import Layout
from codemill.tokenizer.model.families import family_of
from codemill.tokenizer.model.settings import Settings
from codemill.tokenizer.model.vocabulary import Vocabulary


def _check_not_text(vocabulary: Vocabulary, tokens: Iterable[str]) -> None:
    """Text that spells a control token is encoded in smaller pieces. A character has none."""
    for token in tokens:
        text = bytes_of(token).decode(errors="replace") if vocabulary.byte_level else token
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
    vocabulary = vocabulary.with_settings(controls=controls)
    return _described(vocabulary, "repository") if "file_sep" in roles else vocabulary


def with_layout(vocabulary: Vocabulary, changes: Mapping[str, Any]) -> Vocabulary:
    """Change the layout as a user describes it. What they leave out stays as it is."""
    layout = checked(Layout, "layout", vocabulary.settings.layout.model_dump() | dict(changes))
    if missing := [token for token in layout.after_bos if token not in vocabulary.ids]:
        raise UsageError(f"this tokenizer has no token {missing[0]!r} for `after_bos`.")
    _check_not_text(vocabulary, layout.after_bos)
    if layout.after_bos and c.BOS not in vocabulary.settings.controls:
        raise UsageError("`after_bos` needs a BOS. Name it with roles: {bos: TOKEN}.")
    if layout.leading_space and not vocabulary.spec["model"].get("byte_fallback"):
        raise UsageError("`leading_space` is only for SentencePiece with byte fallback. Remove it.")
    if layout.leading_space and layout.path_in_comment:
        raise UsageError("`path_in_comment` cannot be combined with `leading_space`. Remove it.")
    vocabulary = _described(vocabulary.with_settings(layout=layout), "repository")
    return _described(vocabulary, "FIM") if layout.fim else vocabulary


def _described(vocabulary: Vocabulary, feature: str) -> Vocabulary:
    undescribed = dict(vocabulary.settings.undescribed)
    undescribed.pop(feature, None)
    return vocabulary.with_settings(undescribed=undescribed)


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
        "tags": ordered_kinds(tags),
        "indent": indent,
        "indent_unit": indent_unit,
        "languages": languages,
    }
    settings = checked(Settings, "extend", vocabulary.settings.model_dump() | changes)
    return Vocabulary(tokenizer.to_str(), settings)
