"""The `handrail` command, with the parrot in place of any model."""

from handrail.cli import main, options
from tests.server.parrot import parrot_model

if __name__ == "__main__":
    options.load = lambda *_, **__: parrot_model()
    main()
