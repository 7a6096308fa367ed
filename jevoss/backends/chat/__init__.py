"""Chat models used as decision models: one prompt, and a module for each way to reach them."""
