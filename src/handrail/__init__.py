"""Make a language model's output obey rules, and see what that did to the answer."""
