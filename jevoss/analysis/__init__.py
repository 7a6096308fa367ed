"""A saved run as a table, with the groups, metrics and classes that commands share. Nothing here sends or prints."""
