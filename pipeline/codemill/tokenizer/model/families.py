"""The families of models whose streams codemill knows. A new family is one more entry."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field

from codemill.tokenizer.format import controls as c
from codemill.tokenizer.format.layout import OWN_LAYOUT, Layout


@dataclass(frozen=True)
class Family:
    name: str
    #: Its token for each role that it was pretrained with.
    controls: Mapping[str, str]
    #: Other tokens that tell it from its relatives.
    marks: tuple[str, ...] = ()
    layout: Layout = OWN_LAYOUT
    #: Whether it is known to have seen FIM with the suffix first.
    knows_spm: bool = False
    #: Whether it knows files by a comment with the path, having no tokens for that.
    knows_comments: bool = False
    #: What transformers needs in a saved config to treat it as the original.
    config: Mapping[str, str] = field(default_factory=dict)


def _fim(prefix: str, suffix: str, middle: str) -> dict[str, str]:
    return {c.FIM_PREFIX: prefix, c.FIM_SUFFIX: suffix, c.FIM_MIDDLE: middle}


FAMILIES = (
    # Hui et al. 2024, figures 3 and 4.
    Family(
        "Qwen2.5-Coder",
        {
            c.EOS: "<|endoftext|>",
            **_fim("<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"),
            c.REPO_NAME: "<|repo_name|>",
            c.FILE_SEP: "<|file_sep|>",
        },
        layout=Layout(newline_after_repo=True, path_joins_text=True),
    ),
    # Lozhkov et al. 2024, section 5.1, and the FIM code in BigCode's Megatron-LM.
    Family(
        "StarCoder2",
        {c.EOS: "<|endoftext|>", **{name: name for name in (*c.FIM, c.REPO_NAME, c.FILE_SEP)}},
        marks=("<fim_pad>",),
        layout=Layout(path_joins_text=True, path_in_prefix=True),
        knows_spm=True,
    ),
    # Guo et al. 2024, sections 2.2 and 3.1.2. Its bars are U+FF5C.
    Family(
        "DeepSeek-Coder",
        {
            c.BOS: "<\uff5cbegin▁of▁sentence\uff5c>",
            c.EOS: "<\uff5cend▁of▁sentence\uff5c>",
            **_fim("<\uff5cfim▁begin\uff5c>", "<\uff5cfim▁hole\uff5c>", "<\uff5cfim▁end\uff5c>"),
        },
        layout=Layout(path_joins_text=True, path_in_prefix=True),
        knows_comments=True,
    ),
    # Rozière et al. 2023, section 2.3, and `infilling_prompt_tokens` in Meta's code.
    Family(
        "CodeLlama",
        {c.BOS: "<s>", c.EOS: "</s>", **_fim("▁<PRE>", "▁<SUF>", "▁<MID>"), c.FIM_END: "▁<EOT>"},
        marks=("<0x0A>",),
        layout=Layout(prefix_joins_middle=True, leading_space=True),
        knows_spm=True,
        config={"tokenizer_class": "CodeLlamaTokenizerFast"},  # it reads <FILL_ME>
    ),
    Family("Llama 3", {c.BOS: "<|begin_of_text|>", c.EOS: "<|end_of_text|>"}),
    Family(
        "SmolLM2",
        {c.EOS: "<|endoftext|>", c.REPO_NAME: "<repo_name>", c.FILE_SEP: "<file_sep>"},
        marks=("<reponame>", "<|im_start|>"),
    ),
)


def family_of(tokens: Container[str]) -> Family | None:
    """Tokens decide and names do not, so a fine-tuned model or a copy is recognised too."""
    for family in FAMILIES:
        if all(token in tokens for token in (*family.controls.values(), *family.marks)):
            return family
    return None


def knows_spm(tokens: Container[str], *, has_fim: bool) -> bool:
    """Whether an existing model may get FIM with the suffix first.

    One that has yet to learn FIM may get both orders. Every other knows the prefix first.
    """
    family = family_of(tokens)
    return (family.knows_spm or c.FIM_PREFIX not in family.controls) if family else not has_fim
