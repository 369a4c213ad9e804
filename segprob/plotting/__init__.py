"""Pictures and figures, drawn from arrays."""
