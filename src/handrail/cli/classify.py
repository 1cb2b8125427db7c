"""`handrail classify`"""

import json
import sys
from dataclasses import asdict
from typing import Annotated

from handrail.cli.commands import option
from handrail.cli.generate import HEAVILY_FORCED
from handrail.cli.options import ModelOptions, PromptOptions
from handrail.cli.terminal import note, write


def classify(
    asked: PromptOptions,
    source: ModelOptions,
    label: Annotated[tuple[str, ...], option("One label. Repeat it for each.", "--label", "--choice")],
    min_mass: Annotated[float | None, option("Abstain if the labels hold less than this.")] = None,
    as_json: Annotated[bool, option("Print JSON.", "--json")] = False,
) -> None:
    messages = asked.messages()
    result = source.load().classify(messages, label, min_mass=min_mass)
    if as_json:
        write(json.dumps(asdict(result)) + "\n")
    if result.abstention:
        note(f"abstained: {result.abstention}")
        sys.exit(1)
    if not as_json:
        for name, probability in sorted(result.probabilities.items(), key=lambda item: -item[1]):
            write(f"{name}\t{probability:.4f}\n")
        warning = "warning: " * (result.allowed_mass < HEAVILY_FORCED)
        note(f"{warning}the labels hold {100 * result.allowed_mass:.3g}% of the model's probability")
