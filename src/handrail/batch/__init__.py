"""Jobs over many prompts, which can be resumed and can run on Ray."""
