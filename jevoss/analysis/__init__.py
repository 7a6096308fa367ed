"""From a saved run to numbers. Pure functions over arrays; nothing here sends or prints."""
