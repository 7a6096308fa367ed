"""The only place where calls are sent: retries, concurrency, the rate limit and the budget."""
