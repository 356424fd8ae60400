"""A conversation as its template writes it: which parts are controls, and which are answers.

    <|im_start|>user⏎Say <|im_end|><|im_end|>⏎<|im_start|>assistant⏎No.<|im_end|>⏎
                         └─ text ─┘                                 └─ learned ─┘

A control token that a turn spells is broken by a mark before the template sees it. So those in the
result are the template's own, and the mark is taken out of the texts between them.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import count, product
from typing import Any, NamedTuple

from codemill.tokenizer.chat.conversation import (
    Conversation,
    ConversationError,
    Message,
    edited,
    function_of,
    parsed,
)
from codemill.tokenizer.chat.template import ChatTemplate

Range = tuple[int, int]


class Script(NamedTuple):
    text: str
    #: What has to be taken out of `text` once it has been cut.
    mark: str
    answers: list[Range]
    #: For the ledger and the summary.
    remarks: list[str]


class Writer:
    def __init__(self, template: ChatTemplate, controls: re.Pattern[str]) -> None:
        self._template, self._controls = template, controls
        self._end_token = re.compile(rf"\s*(?:{controls.pattern})")
        # With no prompt for an answer, the first way would take the turn's heading for its start.
        ways = (self._by_growing, self._by_replacing)
        self._ways = ways if template.mentions("add_generation_prompt") else ways[::-1]

    def write(self, given: Conversation, *, prompt: bool = False) -> Script:
        """With `prompt` it ends where the next answer starts, and has no `answers`."""
        stored = given.stored()
        mark = next(it for n in count() if (it := f"9{n:08}123456787") not in stored)
        marked = Conversation(*edited(list(given), lambda _, text: self._broken(text, mark)))
        conversation, text = self._accepted(marked, prompt)
        answers = [] if prompt else [self._answer(conversation, n, text) for n in given.answers]
        for place, (start, end) in zip(given.answers, answers, strict=False):
            calls = conversation.messages[place].get("tool_calls", ())
            if not all(_is_written(function_of(it)["name"], text[start:end]) for it in calls):
                raise ConversationError("the chat template leaves out a tool call")
        remarks = {
            "control tokens kept as text": marked != given,
            "tool calls reshaped for the template": conversation != marked,
            "tools or turns left out by the template": not all(
                _is_written(it, text) for it in _context(conversation)
            ),
        }
        return Script(text, mark, answers, [remark for remark, holds in remarks.items() if holds])

    def _broken(self, text: str, mark: str) -> str:
        for start in reversed([*self._starts(text)]):
            text = text[: start + 1] + mark + text[start + 1 :]
        return text

    def _starts(self, text: str) -> Iterator[int]:
        """Of every control token, even one inside another."""
        place = -1
        while found := self._controls.search(text, place + 1):
            yield (place := found.start())

    def _accepted(self, conversation: Conversation, prompt: bool) -> tuple[Conversation, str]:
        """The first form that the template writes without quoting JSON again, and its text."""
        refusals = []
        for form in _forms(conversation):
            try:
                text = self._template.render(form, prompt=prompt)
            except ConversationError as error:
                refusals.append(error)
                continue
            quoted = (json.dumps(it, ensure_ascii=False) for it in _arguments_as_json(form))
            if not any(it in text for it in quoted):
                return form, text
        raise refusals[0] if refusals else ConversationError("the chat template garbles a call")

    def _answer(self, conversation: Conversation, place: int, text: str) -> Range:
        for way in self._ways:
            with suppress(ConversationError):
                if (found := way(conversation, place, text)) and found[0] < found[1]:
                    return found
        raise ConversationError(f"turn {place + 1} cannot be found in what the template writes")

    def _by_growing(self, conversation: Conversation, place: int, text: str) -> Range | None:
        """What the turn adds to the prompt for it, if later turns change neither."""
        messages, tools = conversation
        before = self._template.render(Conversation(messages[:place], tools), prompt=True)
        after = self._template.render(Conversation(messages[: place + 1], tools)).rstrip()
        steady = text.startswith(after) and after.startswith(before)
        return (len(before), len(after)) if steady else None

    def _by_replacing(self, conversation: Conversation, place: int, text: str) -> Range | None:
        """What changes if the turn says something else, and the token that ends it."""
        messages, other = list(conversation.messages), "0" * 40 + "1"
        messages[place] = {"role": "assistant", "content": other}
        changed = self._template.render(conversation._replace(messages=messages))
        before, found, after = changed.partition(other)
        after = after[end.end() :] if (end := self._end_token.match(after)) else after
        steady = found and text.startswith(before) and text.endswith(after)
        return (len(before), len(text) - len(after)) if steady else None


def _forms(conversation: Conversation) -> Iterator[Conversation]:
    """Templates differ in how they take a call's arguments, and a turn that only calls."""
    yield conversation
    if any("tool_calls" in it for it in conversation.messages):
        contents: tuple[Message, ...] = ({}, {"content": None}, {"content": ""})
        for content, form in product(contents, (parsed, _as_json)):
            messages = [_reshaped(it, content, form) for it in conversation.messages]
            yield conversation._replace(messages=messages)


def _as_json(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _reshaped(message: Message, content: Message, form: Callable[[Any], Any]) -> Message:
    def reshape(call: Mapping[str, Any]) -> dict[str, Any]:
        if "function" in call:
            return {**call, "function": reshape(call["function"])}
        return {**call, "arguments": form(call.get("arguments", {}))}

    if "tool_calls" not in message:
        return message
    return content | message | {"tool_calls": [*map(reshape, message["tool_calls"])]}


def _arguments_as_json(conversation: Conversation) -> Iterator[str]:
    for message in conversation.messages:
        for call in message.get("tool_calls", ()):
            if (given := function_of(call).get("arguments")) is not parsed(given):
                yield given


def _context(conversation: Conversation) -> Iterator[Any]:
    """What the answers rest on."""
    yield from (it.get("content") for it in conversation.messages if it["role"] != "assistant")
    for function in map(function_of, conversation.tools or ()):
        yield function.get("name") if isinstance(function, Mapping) else None


def _is_written(value: Any, text: str) -> bool:
    """As it is or as JSON, and perhaps trimmed."""
    if not isinstance(value, str) or (value := value.strip()) in text:
        return True
    return any(json.dumps(value, ensure_ascii=it)[1:-1] in text for it in (False, True))
