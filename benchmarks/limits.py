"""Meet each limit in a process of its own, under a cap of 1 GB and on a thread with a small stack.

    python -m benchmarks.limits [--stack 256]

Prints the CPU time and the peak memory of each case, making its input included. It fails unless each case
that is past a limit raises `LimitError` with that name, and each that is just within them ends normally.
"""

import argparse
import multiprocessing
import resource
import sys
import threading
import time

from benchmarks.limit_cases import DEEP, PAST, WIDE, Case, outcome_of
from benchmarks.report import print_table

MEMORY_CAP = 10**9
CPU_SECONDS = 60


def measure(case: Case, stack_kib: int) -> dict[str, str]:
    def work() -> None:
        outcome = outcome_of(case)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        sending.send((outcome, f"{time.process_time():.2f}", str(peak)))

    def child() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        threading.stack_size(stack_kib << 10)
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()

    receiving, sending = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    cells = receiving.recv() if process.exitcode == 0 else (f"exit status {process.exitcode}", "", "")
    return dict(zip(["limit", "outcome", "seconds", "peak MB"], [case.limit, *cells], strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--stack", type=int, default=256, help="in KiB")
    stack_kib = parser.parse_args().stack
    rows = {case.about: measure(case, stack_kib) for case in PAST + DEEP + WIDE}
    labels = next(iter(rows.values()))
    print_table("case", {label: {name: row[label] for name, row in rows.items()} for label in labels})
    sys.exit(any(row["outcome"] != "ok" for row in rows.values()))


if __name__ == "__main__":
    main()
