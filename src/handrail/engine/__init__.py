"""Vocabulary trie, automata, masks and matcher. Knows nothing of JSON or of models."""
