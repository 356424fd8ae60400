"""Conversations against transformers' `apply_chat_template`, on templates in well-known shapes."""

import json
from functools import cache

import jinja2
import lookalikes
import numpy as np
import pytest
from chat_templates import (
    BRACKETS,
    CHATML,
    DEEPSEEK,
    LLAMA,
    NUMBERED,
    OPEN_ENDED,
    THINKING,
    TOOLS,
    call,
    turns,
    with_call,
)
from hypothesis import given, settings
from hypothesis import strategies as st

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
    "brackets": (lookalikes.codellama, BRACKETS),
}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """By shape: codemill's tokenizer, and the reference's function from a conversation to ids."""
    from transformers import PreTrainedTokenizerFast

    @cache
    def make(shape):
        build, template = SHAPES[shape]
        (tokenizer, config), folder = build(), tmp_path_factory.mktemp(shape)
        tokenizer.add_special_tokens(["<|start_header_id|>", "<|end_header_id|>"])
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
    assert ours.encode_chat(turns(*said), add_generation_prompt=prompt) == expected


@pytest.mark.parametrize(
    "shape, answers",
    [
        ("chatml", ["42 <|im_end|>", "Yes.<|im_end|>"]),
        ("thinking", ["42 <|im_end|>", "[Hm]Yes.<|im_end|>"]),
        ("open-ended", ["42 <|im_start|>", "Yes."]),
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


def test_a_result_inside_the_calling_turn_is_not_learned(pair):
    assert learned(pair("open-ended")[0], with_call(call("grep", {}))) == ["grep", "In cmd."]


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


def test_a_turn_of_weight_zero_is_not_learned(pair):
    messages = turns("a", "wrong", "b", "right")
    messages[1]["weight"] = 0
    assert learned(pair("chatml")[0], messages) == ["right<|im_end|>"]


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
