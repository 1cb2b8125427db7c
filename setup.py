"""Compiles the engine and the hot parts of the constraints with mypyc. HANDRAIL_PURE=1 skips that."""

import os
import re
from glob import glob
from pathlib import Path

from setuptools import setup

COMPILED = [
    "engine/*.py",
    "constraints/grammars/*.py",
    "constraints/schema/*.py",
    "constraints/regex_syntax.py",
    "limits.py",
]
# These hold public classes that must pickle or be subclassed, or only call other libraries.
INTERPRETED = {
    "__init__",
    "batch",
    "clashes",
    "logits",
    "logits_cpu",
    "logits_gpu",
    "logits_triton",
    "pieces",
    "tokenizers",
    "vocabulary",
}


def keep_untracked_out_of_trashcan(source):
    """mypyc 2.5 frees acyclic classes through CPython's trashcan, which writes to a collector header that
    they lack. Their deallocators are those that do not begin by untracking the object."""
    deallocator = r"(\*self\)\n\{\n) *CPy_TRASHCAN_BEGIN.*\n((?:.*\n){2}) *CPy_TRASHCAN_END.*\n"
    code, count = re.subn(deallocator, r"\1\2", source.read_text(encoding="utf-8"))
    if count:
        source.write_text(code, encoding="utf-8")


def extensions():
    if os.environ.get("HANDRAIL_PURE") == "1":
        return []
    from mypyc.build import mypycify

    paths = [path for pattern in COMPILED for path in sorted(glob(f"src/handrail/{pattern}"))]
    paths = [path for path in paths if os.path.basename(path).removesuffix(".py") not in INTERPRETED]
    options = ["--config-file=", "--follow-imports=skip", "--ignore-missing-imports"]
    modules = mypycify([*options, *paths], opt_level="2", debug_level="0", group_name="handrail")
    for source in {source for module in modules for source in module.sources}:
        keep_untracked_out_of_trashcan(Path(source))
    return modules


setup(ext_modules=extensions())
