"""A conversation as its template writes it: which parts are controls, and which are answers.

    <|im_start|>user⏎Say <|im_end|><|im_end|>⏎<|im_start|>assistant⏎No.<|im_end|>⏎
                         └─ text ─┘                                 └─ learned ─┘

A control token that a turn spells is broken by a mark before the template sees it. So those in the
result are the template's own, and the mark is taken out of the texts between them.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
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

_STAND_IN = "8052961734" * 4  # digits pass through any filter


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
        refusals: list[ConversationError] = []
        for form in _forms(marked):
            text = None
            try:
                text = self._text(form, prompt)
                answers = [] if prompt else [self._answer(form, n, text) for n in form.answers]
            except ConversationError as error:
                # A form that the template took tells more than one that it did not.
                refusals.insert(len(refusals) if text is None else 0, error)
                continue
            remarks = {
                "control tokens kept as text": marked != given,
                "tool calls reshaped for the template": form != marked,
                "tools or turns left out by the template": not _all_in(_context(form), text),
            }
            return Script(text, mark, answers, [it for it, holds in remarks.items() if holds])
        raise refusals[0]

    def _broken(self, text: str, mark: str) -> str:
        for start in reversed([*self._starts(text)]):
            text = text[: start + 1] + mark + text[start + 1 :]
        return text

    def _starts(self, text: str) -> Iterator[int]:
        """Of every control token, even one inside another."""
        place = -1
        while found := self._controls.search(text, place + 1):
            yield (place := found.start())

    def _text(self, conversation: Conversation, prompt: bool) -> str:
        text = self._template.render(conversation, prompt=prompt)
        if any(
            json.dumps(it, ensure_ascii=False) in text for it in _arguments_as_json(conversation)
        ):
            raise ConversationError("the chat template quotes a call's arguments twice")
        return text

    def _answer(self, conversation: Conversation, place: int, text: str) -> Range:
        message, problem = conversation.messages[place], "cannot be told from the turns around it"
        calls = [function_of(it)["name"] for it in message.get("tool_calls", ())]
        # A template may cut reasoning off the front of an answer.
        said = calls or message["content"].strip().splitlines()[-1:]
        for way in self._ways:
            with suppress(ConversationError):
                if found := way(conversation, place, text):
                    if found[0] <= found[1] and _all_in(said, text[slice(*found)]):
                        return found
                    problem = (
                        f"has {'a tool call' if calls else 'text'} that the template leaves out"
                    )
        raise ConversationError(f"turn {place + 1} {problem}")

    def _by_growing(self, conversation: Conversation, place: int, text: str) -> Range | None:
        """What the turn adds to the prompt for it, if later turns change neither."""
        messages, tools = conversation
        before = self._template.render(Conversation(messages[:place], tools), prompt=True)
        after = self._template.render(Conversation(messages[: place + 1], tools)).rstrip()
        if not (text.startswith(after) and after.startswith(before)):
            return None
        # In some templates, the next turn's token is all that ends this one.
        has_end = any(it.end() == len(after) for it in self._controls.finditer(after, len(before)))
        following = None if has_end else self._end_token.match(text, len(after))
        return len(before), following.end() if following else len(after)

    def _by_replacing(self, conversation: Conversation, place: int, text: str) -> Range | None:
        """What changes if the turn says something else, and the token that ends it."""
        before, found, after = self._around(conversation, place, {"role": "assistant"})
        after = after[end.end() :] if (end := self._end_token.match(after)) else after
        if not (found and text.startswith(before) and text.endswith(after)):
            return None
        for result in conversation.messages[place + 1 : place + 2]:
            # A tool's result may go with the call, and must not be taken for part of it.
            if len(self._around(conversation, place + 1, result)[0]) < len(text) - len(after):
                return None
        return len(before), len(text) - len(after)

    def _around(
        self, conversation: Conversation, place: int, turn: Message
    ) -> tuple[str, str, str]:
        """The text with `turn` in that place, cut at its content."""
        messages = list(conversation.messages)
        messages[place] = turn | {"content": _STAND_IN}
        return self._template.render(conversation._replace(messages=messages)).partition(_STAND_IN)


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
    """What a template may leave out without spoiling an answer."""
    yield from (
        it.get("content")
        for it in conversation.messages
        if it["role"] != "assistant" or "tool_calls" in it
    )
    for function in map(function_of, conversation.tools or ()):
        yield function.get("name") if isinstance(function, Mapping) else None


def _all_in(values: Iterable[Any], text: str) -> bool:
    return all(_is_written(it, text) for it in values)


def _is_written(value: Any, text: str) -> bool:
    """As it is or as JSON, and perhaps trimmed."""
    if not isinstance(value, str) or (value := value.strip()) in text:
        return True
    return any(json.dumps(value, ensure_ascii=it)[1:-1] in text for it in (False, True))
