"""`probe`: effects, verdicts, remedies and findings."""
