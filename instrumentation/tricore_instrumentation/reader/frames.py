"""Decode the frames of sampled stacks, which a rank's file stores as texts."""

import json
from collections.abc import Mapping
from typing import Any

from tricore_instrumentation.reader.json_schema import check
from tricore_instrumentation.reader.model import Frame
from tricore_instrumentation.record.stacks import DEEPEST, NO_FRAME

_FRAME = (range(NO_FRAME, 1 << 62), str, str, range(1 << 31), bool)


def add_stack(text: int, texts: Mapping[int, str], frames: Mapping[Frame, int]) -> int:
    """Add a stack's frames to the `Numbering` in `frames`, callers first, and return the innermost one's number.

    It returns `NO_FRAME` if any part of the stack was in a lost chunk.
    """
    stack: list[list[Any]] = []
    while text != NO_FRAME:
        if text not in texts or len(stack) == DEEPEST:
            return NO_FRAME
        check(described := json.loads(texts[text]), _FRAME, "a frame")
        text, *place = described
        stack.append(place)
    number = NO_FRAME
    for place in reversed(stack):
        number = frames[Frame(number, *place)]
    return number
