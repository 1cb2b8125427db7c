"""Fuzz one reader with atheris. Anything but a `HandrailError`, and any hang, is a finding.

    PYTHONPATH=build/uncompiled python -m fuzz regex    # coverage needs the uncompiled source
    python -m fuzz regex --replay                       # hangs are judged on the compiled build

The corpus, the findings and the inputs that were cut short are kept under build/fuzz/READER.
"""

import argparse
import hashlib
import os
import signal
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["handrail"]):
    import handrail as hr

from fuzz.mutation import TreeMutator
from fuzz.readers import READERS

LONGEST_INPUT = 600
# Instrumented source is some hundred times slower than the compiled build, so a slow input is set aside.
FUZZING_SECONDS = 1.0
HANG_SECONDS = 3.0


class OutOfTime(BaseException):
    """Not an `Exception`, which a guard would catch."""


def interrupt(*_):
    raise OutOfTime


def attempt(read, data, seconds):
    """The outcome and any traceback. `seconds` are of CPU, so that a busy machine changes nothing."""
    try:
        try:
            signal.setitimer(signal.ITIMER_PROF, seconds)
            read(data.decode(errors="ignore"))
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    except hr.HandrailError:
        return "refused", ""
    except OutOfTime:
        return "slow", ""
    except Exception:
        return "failed", traceback.format_exc(-6)
    return "accepted", ""


def save(folder, data):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / hashlib.sha1(data).hexdigest()
    path.write_bytes(data)
    return path


def fuzz(reader, folder, seconds):
    for seed in reader.seeds:
        save(folder / "corpus", (seed if reader.codec is None else reader.codec[1](seed)).encode())
    words = ('"' + "".join(f"\\x{byte:02x}" for byte in word.encode()) + '"\n' for word in reader.words)
    (folder / "words").write_text("".join(words), encoding="ascii")
    outcomes = Counter()
    started = time.process_time()

    def try_input(data):
        outcome, trace = attempt(reader.read, data, FUZZING_SECONDS)
        outcomes[outcome] += 1
        if outcome in ("slow", "failed"):
            print(outcome, save(folder / outcome, data), trace, flush=True)
        if (spent := time.process_time() - started) > seconds:
            print(f"{outcomes.total()} runs in {spent:.0f} s of CPU: {dict(outcomes)}", flush=True)
            os._exit(outcomes["failed"] > 0)  # libFuzzer has no way to stop by CPU time

    flags = [
        f"-max_len={LONGEST_INPUT}",
        f"-dict={folder}/words",
        f"-artifact_prefix={folder}/",
        "-timeout=86400",
    ]
    mutator = {"custom_mutator": TreeMutator(reader.seeds, *reader.codec)} if reader.codec else {}
    atheris.Setup([sys.argv[0], *flags, str(folder / "corpus")], try_input, **mutator)
    atheris.Fuzz()


def replay(reader, folder):
    """Each input runs in a child that the timer kills, since compiled loops never call a signal's handler."""
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    paths = [*folder.glob("failed/*"), *folder.glob("slow/*")]
    findings, slowest = 0, 0.0
    for path in paths:
        if (child := os.fork()) == 0:
            outcome, trace = attempt(reader.read, path.read_bytes(), HANG_SECONDS)
            print(trace, end="", flush=True)
            os._exit(outcome == "failed")
        _, status, usage = os.wait4(child, 0)
        slowest = max(slowest, usage.ru_utime + usage.ru_stime)
        if status:
            findings += 1
            print("slow" if status == signal.SIGPROF else "failed", path, flush=True)
    print(f"{findings} findings in {len(paths)} inputs; the slowest took {slowest:.2f} s")
    sys.exit(findings > 0)


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("reader", choices=READERS)
parser.add_argument("--seconds", type=float, default=600, help="of CPU")
parser.add_argument("--replay", action="store_true", help="rerun the inputs that failed or were slow")
arguments = parser.parse_args()
signal.signal(signal.SIGPROF, interrupt)
if arguments.replay:
    replay(READERS[arguments.reader], Path("build/fuzz", arguments.reader))
else:
    fuzz(READERS[arguments.reader], Path("build/fuzz", arguments.reader), arguments.seconds)
