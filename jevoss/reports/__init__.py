"""From numbers to text: the terminal, and one module a file format. No arithmetic happens here."""
