"""What an attacker may add to an item, and the search for what works. Nothing here sends a request."""
