"""From items to a saved run: the plan, the scheduler and the run log."""
