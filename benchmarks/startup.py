"""Time whole commands, each in a new process, beside importing llguidance.

    python -m benchmarks.startup

The commands take turns, so that a busy moment slows them all alike. Bytecode is cached, as it is in an
installed package.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.report import print_table

POLICY = '[[rule]]\nname = "refunds"\nregex = "refund|money back"\naction = "redact"\n'
SCHEMA = '{"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}'
GRAMMAR = Path(__file__).parent.parent / "examples" / "select.lark"
IMPORTED = ["numpy", "llguidance", "llguidance.numpy", "handrail"]
BASELINE = "import llguidance.numpy"


def commands(folder: Path) -> dict[str, list[str | Path]]:
    handrail = Path(sys.executable).with_name("handrail")
    schema, policy, reply = folder / "schema.json", folder / "policy.toml", folder / "reply.txt"
    schema.write_text(SCHEMA)
    policy.write_text(POLICY)
    reply.write_text("Your parcel is on its way.")
    return {
        "python alone": [sys.executable, "-c", "pass"],
        **{f"import {name}": [sys.executable, "-c", f"import {name}"] for name in IMPORTED},
        "handrail --help": [handrail, "--help"],
        "handrail check --regex": [handrail, "check", "--regex", r"\d{3}-\d{4}", "555-0199"],
        "handrail check --schema": [handrail, "check", "--schema", schema, '{"id": 7}'],
        "handrail check --grammar": [handrail, "check", "--grammar", GRAMMAR, "SELECT name FROM users"],
        "handrail guard": [handrail, "guard", policy, reply],
    }


def milliseconds(command: list[str | Path], environment: dict[str, str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
    return 1000 * (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=15)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        named = commands(Path(folder))
        rounds = [
            {name: milliseconds(command, environment) for name, command in named.items()}
            for _ in range(1 + runs)
        ][1:]  # the first writes the bytecode
    medians = {name: statistics.median(each[name] for each in rounds) for name in named}
    times = {name: f"{median:.0f} ms" for name, median in medians.items()}
    ratios = {name: f"{median / medians[BASELINE]:.2f}" for name, median in medians.items()}
    print_table("command", {"median": times, f"against `{BASELINE}`": ratios})


if __name__ == "__main__":
    main()
