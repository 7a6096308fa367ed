"""`tune`: better wordings and corrected answers, and the proof that they help. It imports scipy."""
