"""Running a model under a constraint: the model interface, the decoding methods and the trace."""
