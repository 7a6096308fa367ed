"""Results, for people and other programs.

`layouts` turns each command's result into a document of `blocks`, and a renderer draws any document: `terminal.show`
in a terminal, and the formats of `files.renderer` in a file.
"""
