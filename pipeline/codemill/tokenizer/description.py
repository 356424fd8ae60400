"""The stream that an existing model's tokenizer gets, in words: what was chosen, what it lacks."""

from collections.abc import Iterator, Sequence

from codemill._util.text import counted
from codemill.errors import UsageError
from codemill.tokenizer.codec import Codec
from codemill.tokenizer.format import controls as c
from codemill.tokenizer.format.grammar import AnnotatedText, Middle
from codemill.tokenizer.model.families import Family, family_of
from codemill.tokenizer.model.vocabulary import Vocabulary

_FEATURES = {"FIM": c.FIM, "repository": (c.REPO_NAME, c.FILE_SEP)}


def require(vocabulary: Vocabulary, names: Sequence[str]) -> None:
    """Refuse a tokenizer that lacks one of these control tokens."""
    if missing := [name for name in names if name not in vocabulary.controls]:
        family, role = family_of(vocabulary.ids), missing[0].strip("<>")
        fix = "Append it with `extend: used`" if vocabulary.byte_level else "Do without it"
        raise UsageError(
            f"{family.name if family else 'this tokenizer'} has no {missing[0]} token, which the "
            f"recipe needs. {fix}, or name one of its own tokens for the role: "
            f"roles: {{{role}: TOKEN}}."
        )


def describe(
    original: Vocabulary, used: Vocabulary, *, fim: bool, spm: bool, repos: bool
) -> list[str]:
    """Notes for a run that uses `original`, perhaps extended, with or without these features."""
    growth = []
    if added := used.size - original.size:
        appended = counted(added, "token")
        growth.append(f"`extend` appends {appended}, so the model needs {used.size:,} embeddings")
    if original.trained:
        return growth
    family = family_of(original.ids)
    whose = f"that of {family.name}" if family else "of no known family"
    chosen = "; ".join(_choices(original, family, {"FIM": fim, "repository": repos}))
    notes = [f"the tokenizer is {whose}: {chosen}", f"for example, {_example(used, fim, repos)}"]
    if used.settings.layout.path_in_comment:
        notes.append(
            "only the next path comment marks a file's end, so a FIM document, or a file with no "
            "final newline, is a sequence of its own"
        )
    return [*notes, *growth, *(_departures(family, original, spm=spm) if family else ())]


def _choices(
    vocabulary: Vocabulary, family: Family | None, in_use: dict[str, bool]
) -> Iterator[str]:
    own = vocabulary.settings.controls
    yield f"documents start with {own[c.BOS]}" if c.BOS in own else "it has no BOS"
    if c.EOS in own:
        configured = vocabulary.settings.config.get("eos_token", own[c.EOS])
        instead = f", not in its config's {configured}" if configured != own[c.EOS] else ""
        yield f"documents end in {own[c.EOS]}{instead}"
    for feature, names in _FEATURES.items():
        unused = "" if in_use[feature] else ", which this recipe does not use"
        if all(name in own for name in names):
            yield f"its {feature} tokens are {' '.join(own[name] for name in names)}{unused}"
        elif c.FILE_SEP in names and family and family.knows_comments:
            yield f"in place of {feature} tokens it has path comments{unused}"
        else:
            yield f"it has no {feature} tokens"


def _example(vocabulary: Vocabulary, fim: bool, repos: bool) -> str:
    doc = AnnotatedText(b"x = f(1)\n", fim=Middle(4, 7) if fim else None)
    if repos:
        doc.repo, doc.path = "app", "a.py"
    stream = Codec(vocabulary).render([doc])
    names = (vocabulary.tokens.get(id, "") for id in stream.controls.tolist())
    return "".join(map(str.__add__, stream.pieces, names)).replace("\n", "\\n")


def _departures(family: Family, vocabulary: Vocabulary, *, spm: bool) -> Iterator[str]:
    """Where the stream is not the one that the family was pretrained on."""
    own = vocabulary.settings.controls
    if spm and c.FIM_PREFIX in family.controls and not family.knows_spm:
        yield (
            f"{family.name} is only known to have seen FIM with the prefix first. "
            "To keep to that, set fim.spm_rate to 0"
        )
    layout = vocabulary.settings.layout.model_copy(update={"path_in_comment": False})
    if layout != family.layout or family.controls.items() - own.items():
        yield (
            f"this is not quite the stream of {family.name}, because of `roles`, its config or the "
            "settings that codemill stored with it. The model's own tokenizer gives that stream"
        )
