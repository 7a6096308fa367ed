"""`compare`: several targets on the decisions that they share."""
