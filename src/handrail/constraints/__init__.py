"""Front ends: what a constraint can be written in."""
