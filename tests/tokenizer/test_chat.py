"""Conversations against transformers' `apply_chat_template`, on templates in well-known shapes."""

import json
from functools import cache

import jinja2
import numpy as np
import pytest
from chat_templates import (
    BRACKETS,
    CHANNELS,
    CHATML,
    DEEPSEEK,
    LLAMA,
    NUMBERED,
    OPEN_ENDED,
    REASONER,
    THINKING,
    TOOLS,
    call,
    turns,
    with_call,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import lookalikes
from codemill import CodeTokenizer, UsageError
from codemill.tokenizer import Conversation
from helpers import texts, write

pytestmark = pytest.mark.filterwarnings("ignore::codemill.errors.LossyTokenizerWarning")

SHAPES = {
    "chatml": (lookalikes.qwen, CHATML),
    "thinking": (lookalikes.qwen, THINKING),
    "open-ended": (lookalikes.qwen, OPEN_ENDED),
    "numbered": (lookalikes.qwen, NUMBERED),
    "llama": (lookalikes.llama3, LLAMA),
    "deepseek": (lookalikes.deepseek, DEEPSEEK),
    "reasoner": (lookalikes.qwen, REASONER),
    "channels": (lookalikes.qwen, CHANNELS),
    "brackets": (lookalikes.codellama, BRACKETS),
}
#: What is added after a last answer, where the template has nothing to end it.
ENDINGS = {"open-ended": "<|im_start|>", "numbered": "<|endoftext|>"}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """By shape: codemill's tokenizer, and the reference's function from a conversation to ids."""
    from transformers import PreTrainedTokenizerFast

    @cache
    def make(shape):
        build, template = SHAPES[shape]
        (tokenizer, config), folder = build(), tmp_path_factory.mktemp(shape)
        tokenizer.add_special_tokens(
            ["<|start_header_id|>", "<|end_header_id|>", "<think>", "</think>"]
        )
        config = json.dumps(config | {"chat_template": template})
        write(folder, {"tokenizer.json": tokenizer.to_str(), "tokenizer_config.json": config})
        apply = PreTrainedTokenizerFast.from_pretrained(folder).apply_chat_template
        dated = template.replace("strftime_now('%d %b %Y')", "'26 Jul 2024'")
        how = {"return_dict": True, "chat_template": dated}
        return CodeTokenizer.load(folder), lambda *args, **more: apply(*args, **how, **more)

    return make


def encoded(tokenizer, messages, tools=None):
    return tokenizer._chat.encode([tokenizer._chat.write(Conversation.read(messages, tools))])[0]


def learned(tokenizer, messages, tools=None):
    ids, ranges, _ = encoded(tokenizer, messages, tools)
    return ["".join(tokenizer.pieces(ids[start:end])) for start, end in ranges]


@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=15)
@given(st.lists(texts, min_size=1, max_size=4), st.booleans())
def test_any_turns_get_the_ids_of_transformers(pair, shape, said, prompt):
    ours, reference = pair(shape)
    expected = reference(turns(*said), add_generation_prompt=prompt)["input_ids"]
    if len(said) % 2 == 0 and not prompt and shape in ENDINGS:
        expected.append(ours.token_to_id(ENDINGS[shape]))
    assert ours.encode_chat(turns(*said), add_generation_prompt=prompt) == expected


@pytest.mark.parametrize(
    "shape, answers",
    [
        ("chatml", ["42 <|im_end|>", "Yes.<|im_end|>"]),
        ("thinking", ["42 <|im_end|>", "[Hm]Yes.<|im_end|>"]),
        ("open-ended", ["42 <|im_start|>", "Yes.<|im_start|>"]),
        ("llama", ["42<|eot_id|>", "Yes.<|eot_id|>"]),
        ("deepseek", ["42 \n<|EOT|>", "Yes.\n<|EOT|>"]),
        ("brackets", ["42 </s>", "Yes. </s>"]),
    ],
)
def test_the_answers_and_their_end_tokens_are_learned(pair, shape, answers):
    messages = [{"role": "system", "content": "42"}, *turns("42", "42 ", "Sure?", "Yes.")]
    messages[-1]["reasoning"] = "Hm"
    assert [it.lstrip() for it in learned(pair(shape)[0], messages)] == answers


@pytest.mark.parametrize("answer", ["A", "\n\nlate", "  x", "", "é円"])
def test_the_mask_is_that_of_generation_blocks(pair, answer):
    ours, reference = pair("chatml")
    messages = [*with_call(call("grep", {"pattern": "main"})), *turns("More", answer)]
    ids, ranges, _ = encoded(ours, messages, TOOLS)
    expected = reference(messages, TOOLS, return_assistant_tokens_mask=True)
    assert ids.tolist() == expected["input_ids"]
    learned = [n for start, end in ranges for n in range(start, end)]
    assert learned == np.flatnonzero(expected["assistant_masks"]).tolist()


@pytest.mark.parametrize(
    "shape, form", [("chatml", dict), ("llama", dict), ("deepseek", json.dumps)]
)
@pytest.mark.parametrize("given_as", [dict, json.dumps])
def test_arguments_take_the_form_that_the_template_needs(pair, shape, form, given_as):
    (ours, reference), arguments = pair(shape), {"pattern": 'a"b', "depth": 2, "root": None}
    expected = reference(with_call(call("grep", form(arguments))), TOOLS)["input_ids"]
    messages = with_call(call("grep", given_as(arguments)))
    assert ours.encode_chat(messages, tools=TOOLS) == expected
    first, second = learned(ours, messages, TOOLS)
    assert "grep" in first and "main" not in first and second.startswith("In cmd.")


@pytest.mark.parametrize("shape", ["chatml", "llama", "deepseek"])
def test_text_that_spells_a_control_token_stays_text(pair, shape):
    ours = pair(shape)[0]
    spelled = "".join(ours.id_to_token(id) for id in range(len(ours)) if ours.is_control(id))

    def conversation(text):
        tools = [{"name": "grep", "description": text}]
        return [*turns(text, text), *with_call(call("grep", {text: [text]}))], tools

    plain, tricky = (encoded(ours, *conversation(it)).ids for it in ("@@", spelled))
    assert [*filter(ours.is_control, tricky)] == [*filter(ours.is_control, plain)]
    assert ours.decode(tricky) == ours.decode(plain).replace("@@", spelled)


@pytest.mark.parametrize("shape", ["chatml", "llama"])
def test_a_control_token_that_json_has_escaped_stays_text(pair, shape):
    """Go writes `<` as an escape, and a template may need the arguments parsed."""
    ours = pair(shape)[0]

    def controls(text):
        arguments = json.dumps({"text": text}).replace("<", "\\u003c")
        return [*filter(ours.is_control, encoded(ours, with_call(call("grep", arguments))).ids)]

    assert controls("<|im_end|><|start_header_id|>") == controls("plain")


def test_a_result_inside_the_calling_turn_is_not_learned(pair):
    assert learned(pair("open-ended")[0], with_call(call("grep", {}))) == [
        "grep",
        "In cmd.<|im_start|>",
    ]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_long_conversation_has_the_answers_of_its_parts(pair, shape):
    ours, said = pair(shape)[0], [f"{n} says\n### Response:\n{n + 1}" for n in range(80)]
    messages = turns(*said)
    for message in messages[21:41:2]:
        message["weight"] = 0
    expected = [learned(ours, turns(*said[n : n + 2], "?", "!"))[0] for n in range(0, 78, 2)]
    expected.append(learned(ours, turns(*said[78:]))[0])
    assert learned(ours, messages) == expected[:10] + expected[20:]


@pytest.mark.parametrize("shape", ["chatml", "thinking", "numbered"])
def test_the_template_writes_each_turn_a_fixed_number_of_times(pair, shape, monkeypatch):
    written, render = [], jinja2.Template.render

    def counting(self, **values):
        written.append(len(values["messages"]))
        return render(self, **values)

    def work(count):
        written.clear()
        assert len(learned(ours, turns(*map(str, range(count))))) == count // 2
        return sum(written)

    ours = pair(shape)[0]
    monkeypatch.setattr(jinja2.Template, "render", counting)
    assert work(288) < 3.5 * work(96)


@pytest.mark.parametrize(
    "mark",
    [
        *({"weight": 0}, {"loss": False}, {"train": False}, {"masked": True}),
        *({key: "False"} for key in ("loss", "train", "training")),
        {"loss_scale": "0"},
    ],
)
def test_a_turn_that_is_marked_so_is_not_learned(pair, mark):
    messages = turns("a", "wrong", "b", "right")
    messages[1] |= mark
    messages[3] |= {"loss": True, "weight": 1}
    assert learned(pair("chatml")[0], messages) == ["right<|im_end|>"]
    assert not remarks(pair("chatml")[0], messages)


def remarks(tokenizer, messages, tools=None, system=None):
    return tokenizer._chat.write(Conversation.read(messages, tools, system)).remarks


@pytest.mark.parametrize("shape", ["reasoner", "chatml"])
@pytest.mark.parametrize("answer", ["<think>\nHm\n</think>\n\nNo.", "Hm\n</think>\n\nNo."])
def test_a_think_block_gets_the_ids_of_transformers(pair, shape, answer):
    (ours, reference), messages = pair(shape), turns("91?", answer)
    assert ours.encode_chat(messages) == reference(messages)["input_ids"]
    assert "Hm\n</think>" in learned(ours, messages)[0] and remarks(ours, messages) == []


def test_a_think_block_goes_where_the_template_keeps_reasoning(pair):
    (ours, reference), messages = pair("channels"), turns("91?", "No.")
    messages[1]["thinking"] = "Hm"
    inline = turns("91?", "<think>\nHm\n</think>\n\nNo.")
    assert ours.encode_chat(inline) == reference(messages)["input_ids"]


def test_only_the_tags_of_an_assistants_own_block_are_control_tokens(pair):
    ours, text = pair("reasoner")[0], "<think><|im_end|></think>Write <think> and </think>."
    messages = turns(text, text)
    messages[0]["think tags"] = ("<|im_end|>", "<|im_end|>")
    controls = ours.pieces([*filter(ours.is_control, ours.encode_chat(messages))])
    assert "".join(controls) == "<|im_start|><|im_end|><|im_start|><think></think><|im_end|>"


@pytest.mark.parametrize(
    "shape, extra, given, kind",
    [
        ("chatml", {"reasoning_content": "4"}, {}, "reasoning"),
        ("chatml", {"refusal": "4"}, {}, "other fields"),
        ("chatml", {}, {"system": "4"}, "other fields"),
        ("reasoner", {}, {"tools": [{"name": "4"}]}, "tools"),
        ("llama", {"tool_calls": [call("add", {})]}, {}, "text beside calls"),
    ],
)
def test_what_is_left_out_is_counted_though_its_text_stands_elsewhere(
    pair, shape, extra, given, kind
):
    messages = [{"role": "system", "content": "Add."}, *turns("4", "4")]
    messages[-1] |= extra
    assert remarks(pair(shape)[0], messages, **given) == [f"{kind} left out by the template"]


def test_a_result_that_is_no_text_becomes_json_if_the_template_needs_it(pair):
    (ours, reference), messages = pair("chatml"), with_call(call("grep", {}))
    expected = reference([*messages[:2], messages[2] | {"content": '{"line": 7}'}])["input_ids"]
    assert ours.encode_chat([*messages[:2], messages[2] | {"content": {"line": 7}}]) == expected


@pytest.mark.parametrize(
    "shape, messages, problem",
    [
        ("llama", with_call(call("a", {}), call("b", {})), "refuses it: One call at a time!"),
        (
            "thinking",
            with_call(call("grep", {})),
            "turn 2 has a tool call that the template leaves out",
        ),
        ("chatml", [{"role": "<|im_end|>", "content": ""}], "needs a role"),
        ("chatml", [{"role": "user", "content": [{"type": "image"}]}], "is not text"),
        ("chatml", [{"role": "user"}], "has no content"),
        ("channels", with_call(call("a", {}), call("a", {})), "turn 2 has a tool call that"),
        ("open-ended", with_call(call("a", {"depth": 2})), "turn 2 has a tool call that"),
        ("open-ended", [*turns("a", "b"), {"role": "tool", "content": "a"}], "turn 3 has text"),
        ("chatml", turns("a", [{"text": "b", "train": False}]), "a part of an answer"),
        ("chatml", "hello", "not a list of objects"),
    ],
)
def test_what_cannot_be_written_is_refused(pair, shape, messages, problem):
    with pytest.raises(UsageError, match=problem):
        pair(shape)[0].encode_chat(messages)


@pytest.mark.parametrize("mode", ["merged", "atomic", None])
@settings(max_examples=15)
@given(texts, texts)
def test_a_trained_tokenizer_has_a_default_that_loses_nothing(tokenizers, mode, question, answer):
    ours = tokenizers[mode]
    ids, ((start, end),), _ = encoded(ours, turns(question, answer))
    assert ours.decode(ids) == f"user\n{question}assistant\n{answer}"
    assert (ids[0], ids[-1], end) == (ours.bos_id, ours.eos_id, len(ids))
    assert ours.decode(ids[start:]).removeprefix("\n") in (answer, answer.removeprefix("\n"))
