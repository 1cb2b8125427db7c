"""`handrail generate`"""

import sys
from dataclasses import asdict

from handrail.cli.constraint_options import ConstraintOptions
from handrail.cli.options import DecodingOptions, ModelOptions, PromptOptions
from handrail.cli.terminal import note, write
from handrail.generation.fields import describe_forcing
from handrail.generation.result import Result

HEAVILY_FORCED = 0.05  # a value with less allowed mass than this is pointed out


def generate(
    asked: PromptOptions, rules: ConstraintOptions, source: ModelOptions, decoding: DecodingOptions
) -> None:
    constraint, messages = rules.build(), asked.messages()
    stream = source.load().stream(messages, constraint, **asdict(decoding))
    for text in stream:
        write(text)
    result = stream.result
    if not result.abstention:
        write("\n")
        for pointer, field in result.fields.items():
            if constraint is not None and field.allowed_mass < HEAVILY_FORCED:
                note(f"warning: {describe_forcing(pointer, field)}")
    report_outcome(result)


def report_outcome(result: Result) -> None:
    """Says what the output alone does not show, and exits with status 1 after an abstention."""
    if result.finish_reason == "length":
        note("warning: the token budget cut the output short; raise --max-tokens to let the model finish")
    if result.is_proved_best is not None:
        note("proved best" if result.is_proved_best else "not proved best: the search reached --work-limit")
    if estimate := result.estimate:
        note(
            f"P(valid) is about {estimate.valid_probability:.2g}; "
            f"effective sample size {estimate.effective_sample_size:.1f}; "
            f"masking is {estimate.masking_distance:.2f} from the conditional in total variation"
        )
    if result.abstention:
        note(f"abstained: {result.abstention}")
        sys.exit(1)
