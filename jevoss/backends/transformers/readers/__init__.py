"""How each kind of model is asked a question, and how its numbers become an answer. Nothing here needs torch."""
