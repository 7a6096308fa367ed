"""Models by suites: cells on shared items, averages over suites, and ranks that admit ties."""
