"""The transformers back end: the only part of generation that imports torch."""
