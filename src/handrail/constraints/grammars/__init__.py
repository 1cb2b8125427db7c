"""Context-free grammars: two notations, read into one form."""
