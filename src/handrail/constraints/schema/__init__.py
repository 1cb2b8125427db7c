"""JSON Schema as a streaming validator: read, normalise, prove live, then write."""
