"""Renders the chats on stdin as transformers does, for tools/checkChatTemplates.ts. A refusal is null."""

import json
import sys

from jinja2 import TemplateError
from transformers.utils.chat_template_utils import render_jinja_template


def render(template: str, chat: dict) -> str | None:
    for message in chat["messages"]:
        for call in message.get("tool_calls", []):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    try:
        texts, _ = render_jinja_template(
            conversations=[chat["messages"]],
            tools=[json.loads(tool) for tool in chat["tools"]] if "tools" in chat else None,
            chat_template=template,
            add_generation_prompt=chat["ending"] == "newTurn",
            continue_final_message=chat["ending"] == "insideLast",
            **chat["variables"],
        )
    except (TemplateError, ValueError):
        return None
    return texts[0]


json.dump([render(**case) for case in json.load(sys.stdin.buffer)], sys.stdout)
