"""The typed result of every command, its JSON form and its redaction. Nothing here imports numpy."""
