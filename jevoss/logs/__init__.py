"""Recorded traffic: reading logs of calls, and saving calls as a run."""
