"""The run folder, the runner that fills it from items, and logged calls as a run."""
