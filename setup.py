"""Compiles the engine and the hot parts of the constraints with mypyc. HANDRAIL_PURE=1 skips that."""

import os
from glob import glob

from setuptools import setup

COMPILED = ["engine/*.py", "constraints/schema/*.py", "constraints/regex_syntax.py", "limits.py"]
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


def extensions():
    if os.environ.get("HANDRAIL_PURE") == "1":
        return []
    from mypyc.build import mypycify

    paths = [path for pattern in COMPILED for path in sorted(glob(f"src/handrail/{pattern}"))]
    paths = [path for path in paths if os.path.basename(path).removesuffix(".py") not in INTERPRETED]
    options = ["--config-file=", "--follow-imports=skip", "--ignore-missing-imports"]
    return mypycify([*options, *paths], opt_level="2", debug_level="0", group_name="handrail.compiled")


setup(ext_modules=extensions())
