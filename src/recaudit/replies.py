"""What the model client and the readers of answers agree on: why an answer ended, and its reasoning tags."""

import re
from typing import Literal

Finish = Literal["stop", "length", "refusal"]

FINISHES: dict[str, Finish] = {
    **dict.fromkeys(("stop", "end_turn", "stop_sequence", "eos", "eos_token"), "stop"),
    **dict.fromkeys(
        ("length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"),
        "length",
    ),
    **dict.fromkeys(("refusal", "content_filter", "content_filtered", "safety"), "refusal"),
}
"""Services' reasons for stopping, in lower case."""

REASONING_WORDS = "think|thinking|thoughts?|reasoning|reflection|analysis|scratchpad"
REASONING_TAG = re.compile(
    rf"[<\[◁](/?)(?:{REASONING_WORDS})[>▷]|\[(/?)THINK\]|"
    r"<\|(?:begin|(end))_of_thought\|>|<\|channel\|>(?:analysis|(final))(?:<\|message\|>)?",
    re.IGNORECASE,
)
"""Opens a block of reasoning or, if any group has text, closes it."""
