"""A tokenizer's chat template, run with the values that transformers gives it."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from functools import cached_property
from typing import Any

from codemill.errors import UsageError
from codemill.tokenizer.chat.conversation import Conversation, ConversationError, Message
from codemill.tokenizer.chat.reasoning import for_template
from codemill.tokenizer.model.config import TOKEN_KEY

#: What a template gets for today, so that every run gives the same ids. It is Llama 3's default.
TODAY = date(2024, 7, 26)
#: A text to find again in what a template wrote. Digits pass through any filter.
STAND_IN = "8052961734" * 2


class ChatTemplate:
    """That of a `tokenizer_config.json`, which also names the tokens that it may use."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        from codemill.tokenizer.chat.sandbox import compiled  # most runs need no Jinja

        given = config.get("chat_template") or ()
        if isinstance(given, str):
            given = [{"name": "default", "template": given}]
        self.sources: dict[str, str] = {named["name"]: named["template"] for named in given}
        if "default" not in self.sources:
            raise UsageError(
                "this tokenizer has no chat template, which conversations need. Borrow that of its "
                "Instruct model, or give a file: --set encode.chat_template=MODEL_OR_FILE.jinja"
            )
        self.tokens = tokens_named_in(config)
        self._compiled = {name: compiled(source, TODAY) for name, source in self.sources.items()}

    def mentions(self, text: str) -> bool:
        return any(text in source for source in self.sources.values())

    def render(self, conversation: Conversation, *, prompt: bool = False) -> str:
        """`prompt` adds the start of an answer."""
        messages = map(for_template, conversation.messages)
        messages = map(_in_parts, messages) if self._needs_parts else messages
        return self._run(conversation._replace(messages=list(messages)), prompt)

    def sample(self, *messages: Message) -> str:
        """What it writes for a question and these turns, or nothing if it refuses them."""
        try:
            return self.render(Conversation([{"role": "user", "content": "?"}, *messages]))
        except ConversationError:
            return ""

    @cached_property
    def _needs_parts(self) -> bool:
        """The templates of some vision models write a content only if it is a list of parts."""
        question = {"role": "user", "content": STAND_IN}
        for message in (question, _in_parts(question)):
            with suppress(ConversationError):
                if STAND_IN in self._run(Conversation([message]), prompt=False):
                    return message is not question
        return False

    def _run(self, conversation: Conversation, prompt: bool) -> str:
        name = "tool_use" if conversation.tools and "tool_use" in self.sources else "default"
        try:
            return self._compiled[name].render(
                messages=conversation.messages,
                tools=conversation.tools,
                documents=None,
                add_generation_prompt=prompt,
                **self.tokens,
            )
        except Exception as error:  # a template is a program, and may raise anything
            raise ConversationError(f"the chat template refuses it: {error!s:.200}") from None


def tokens_named_in(config: Mapping[str, Any]) -> dict[str, str]:
    """The `eos_token` and the like, which a template may use as variables."""
    return {key: token for key, token in config.items() if key.endswith(TOKEN_KEY)}


def _in_parts(message: Message) -> Message:
    if not isinstance(text := message.get("content"), str):
        return message
    return message | {"content": [{"type": "text", "text": text}]}
