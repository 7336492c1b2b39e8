"""The study file and the run: the only place that wires the other packages together."""
