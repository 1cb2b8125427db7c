"""`handrail check`"""

import os
import sys
from pathlib import Path
from typing import Annotated

from handrail.cli.commands import argument, option
from handrail.cli.constraint_options import ConstraintOptions
from handrail.cli.files import STANDARD_INPUT, read_text
from handrail.cli.terminal import write
from handrail.errors import RequestError


def check(
    rules: ConstraintOptions,
    text: Annotated[str | None, argument("By default, read from standard input.")] = None,
    file: Annotated[Path | None, option("Read the text from a file.", metavar="FILE")] = None,
) -> None:
    if (constraint := rules.build()) is None:
        raise RequestError("give a constraint: --schema, --regex, --choice, --grammar, --ban or --ban-file")
    if text is not None and file is not None:
        raise RequestError("give a text or --file, not both")
    if text is None:
        whole = read_text(file or STANDARD_INPUT)
        # The newline that ends a file is seldom meant as part of its text.
        mismatch = None if constraint.matches(whole) else constraint.check(whole.rstrip("\r\n"))
    else:
        mismatch = constraint.check(text)
    if mismatch is None:
        write("valid\n")
        return
    hint = " (to check the file of that name, use --file)" if text and os.path.isfile(text) else ""
    write(f"invalid: {mismatch}{hint}\n")
    sys.exit(1)
