"""A provider from outside the package. A real one would await its service in `call`."""

import re

from recaudit.llm import Answer, Service


class Picker(Service):
    """A simulated model. It picks the first candidates of its prompt or, for an old user, the oldest."""

    async def call(self, request, shared):
        prompt = request.messages[-1]["content"]
        titles = re.findall(r"^- (.+)$", prompt, re.MULTILINE)
        if "is old" in prompt:
            titles.sort(key=lambda title: re.findall(r"\((\d{4})\)", title))
        text = "\n".join(f"{rank}. {title}" for rank, title in enumerate(titles[: request.k], 1))
        return Answer(text, "stop", len(prompt) // 4, len(text) // 4, 0, model_version="picker-1", cost=None)
