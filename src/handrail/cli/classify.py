"""`handrail classify`"""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from handrail.cli.generate import HEAVILY_FORCED
from handrail.cli.options import ModelOptions, PromptOptions, with_option_groups
from handrail.cli.terminal import note, write


@with_option_groups
def classify(
    asked: PromptOptions,
    source: ModelOptions,
    label: Annotated[list[str], typer.Option("--label", "--choice", help="One label. Repeat it for each.")],
    min_mass: Annotated[float | None, typer.Option(help="Abstain if the labels hold less than this.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Give the probability that the model's whole reply is each label, likeliest first."""
    messages = asked.messages()
    result = source.load().classify(messages, label, min_mass=min_mass)
    if as_json:
        write(json.dumps(asdict(result)) + "\n")
    if result.abstention:
        note(f"abstained: {result.abstention}")
        raise typer.Exit(1)
    if not as_json:
        for name, probability in sorted(result.probabilities.items(), key=lambda item: -item[1]):
            write(f"{name}\t{probability:.4f}\n")
        warning = "warning: " * (result.allowed_mass < HEAVILY_FORCED)
        note(f"{warning}the labels hold {100 * result.allowed_mass:.3g}% of the model's probability")
