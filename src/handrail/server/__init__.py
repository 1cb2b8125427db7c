"""An OpenAI-compatible server, in front of a local model or of another server."""
