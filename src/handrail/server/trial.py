"""A process that builds constraints to learn what they cost. `compiler` runs it as a script.

Each line in is a `Rules` as JSON. Each line out is JSON too: null, or the reason to refuse it.
"""

import json
import os
import signal
import sys
import time
from contextlib import suppress

from handrail.constraints.base import Constraint
from handrail.engine.logits import allocate_mask
from handrail.engine.vocabulary import Vocabulary
from handrail.errors import HandrailError
from handrail.server.rules import Rules

_BYTES = Vocabulary([*(bytes([byte]) for byte in range(256)), b"<end>"], eos_ids=[256], special_ids=[256])
_BUDGET = 4096


def too_slow(seconds: float) -> str:
    return f"the constraint takes over {seconds:g} s to compile, which is this server's limit"


def _first_step(constraint: Constraint) -> None:
    with suppress(HandrailError):  # only the time counts: the model's vocabulary may fare better
        constraint.matcher(_BYTES, max_tokens=_BUDGET).fill_mask(allocate_mask(1, _BYTES.size))


def _refusal(line: bytes, seconds: float) -> str | None:
    started = time.process_time()
    try:
        if (constraint := Rules(**json.loads(line)).build().whole) is not None:
            _first_step(constraint)
    except HandrailError as error:
        return str(error)
    return too_slow(seconds) if time.process_time() - started > seconds else None


def _die_after(seconds: float) -> None:
    """The signal has no handler, so it ends even compiled code. Windows waits for the engine's own limits."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_PROF, seconds)


def main(seconds: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server; this ends when its input does
    if sys.platform != "win32":
        os.nice(10)  # so that slow constraints take little from the model
    print("null", flush=True)  # ready
    for line in sys.stdin.buffer:
        _die_after(seconds)
        refusal = _refusal(line, seconds)
        _die_after(0)
        print(json.dumps(refusal), flush=True)


if __name__ == "__main__":
    main(float(sys.argv[1]))
