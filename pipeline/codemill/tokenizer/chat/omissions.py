"""Finds what a chat template leaves out of a conversation.

A search for the texts cannot tell, since "4" or a second call may also stand somewhere else. So the
template writes a copy in which each text holds a serial number, and those are looked for.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from codemill.standalone.codemill_grammar import REASONING
from codemill.tokenizer.chat.conversation import (
    LOSS_MARKS,
    RESULT_ROLES,
    SYSTEM_ROLES,
    Conversation,
    ConversationError,
    Message,
    function_of,
    parsed,
)
from codemill.tokenizer.chat.template import STAND_IN, ChatTemplate

_SERIAL = re.compile(rf"{STAND_IN}\d{{8}}")
#: These steer a template or link a result to its call, and are no text.
_LABELS = {"role", "type", "id", "tool_call_id", "required"}
#: Without one of these, a model would learn answers to what it was never shown.
_CALL, _TEXT = "a tool call", "text"


class _Part(NamedTuple):
    turn: int
    #: As a remark or an error calls it.
    kind: str


def omissions(template: ChatTemplate, conversation: Conversation, text: str) -> Iterator[str]:
    """Remarks on what `text` lacks. Raises `ConversationError` if it cannot do without that."""
    copy = _Numbered(conversation)
    found = set(_SERIAL.findall(template.render(copy.conversation)))
    missing = {part: None for serial, part in copy.parts.items() if serial not in found}
    for turn, kind in missing:
        if kind in (_CALL, _TEXT):
            raise ConversationError(f"turn {turn + 1} has {kind} that the template leaves out")
    yield from dict.fromkeys(f"{kind} left out by the template" for _, kind in missing)
    if not all_in((whole for part, whole in copy.prose if part not in missing), text):
        yield "text changed by the template"


class _Numbered:
    """A copy of a conversation with a serial number in each text."""

    def __init__(self, conversation: Conversation) -> None:
        self.parts: dict[str, _Part] = {}
        #: Content and reasoning, which a template should write as they are.
        self.prose: list[tuple[_Part, Any]] = []
        self.conversation = Conversation(
            [self._message(*turn) for turn in enumerate(conversation.messages)],
            self._value(conversation.tools, _Part(0, "tools")),
        )

    def _message(self, turn: int, message: Message) -> Message:
        copy, thoughts = dict(message), dict[str, Any]()
        is_result = message["role"] in RESULT_ROLES
        for key, value in message.items():
            if key == "tool_calls":
                copy[key] = [self._call(call, _Part(turn, _CALL)) for call in value]
            elif key == "content":
                part = _Part(turn, _kind_of_content(message))
                self.prose.append((part, value))
                copy[key] = self._value(value, part, is_data=True)
            elif key in REASONING:  # a row may give the same under several names
                self.prose.append((part := _Part(turn, "reasoning"), value))
                if str(value) not in thoughts:
                    thoughts[str(value)] = self._value(value, part)
                copy[key] = thoughts[str(value)]
            elif key not in (*_LABELS, *LOSS_MARKS) and not (is_result and key == "name"):
                copy[key] = self._value(value, _Part(turn, "other fields"))
        return copy

    def _call(self, call: dict[str, Any], part: _Part) -> dict[str, Any]:
        if (function := function_of(call)) is not call:
            return {**call, "function": self._call(function, part)}
        given = [key for key in ("name", "arguments") if parsed(call.get(key))]
        numbered = {key: self._value(call[key], part, is_data=True) for key in given}
        return {**call, **numbered}

    def _value(self, value: Any, part: _Part, *, is_data: bool = False) -> Any:
        """In data, such as a call's arguments, numbers count too and no key is a label."""
        if isinstance(value, list):
            return [self._value(inner, part, is_data=is_data) for inner in value]
        if isinstance(value, dict):
            keys = [key for key in value if is_data or key not in _LABELS]
            return value | {key: self._value(value[key], part, is_data=is_data) for key in keys}
        is_text = isinstance(value, str) and value.strip()
        if not (is_text or (is_data and isinstance(value, int | float))):
            return value
        serial = f"{STAND_IN}{len(self.parts):08}"
        self.parts[serial] = part
        if not is_text:
            return int(serial)
        middle = len(value) // 2  # templates look at how a text starts and ends
        return value[:middle] + serial + value[middle:]


def _kind_of_content(message: Message) -> str:
    if message["role"] in SYSTEM_ROLES:
        return "system prompts"
    return "text beside calls" if "tool_calls" in message else _TEXT


def all_in(values: Iterable[Any], text: str) -> bool:
    """Whether each text among the values is written, as it is or as JSON, and perhaps trimmed."""
    start = 0
    for value in (value.strip() for value in values if isinstance(value, str)):
        if (place := text.find(value, start, start + 2 * len(value) + 4096)) >= 0:
            start = place
            continue
        forms = {value, *(json.dumps(value, ensure_ascii=flag)[1:-1] for flag in (False, True))}
        # It is most likely just after the one before, so the search widens from there.
        stretches = [(start, start + 8**power) for power in range(4, 11)] + [(0, len(text))]
        found = (text.find(form, *stretch) for stretch in stretches for form in sorted(forms))
        if (start := next((place for place in found if place >= 0), -1)) < 0:
            return False
    return True
