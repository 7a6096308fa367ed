"""From a saved run to typed results. Nothing here sends, prints, or writes a sentence or a command."""
