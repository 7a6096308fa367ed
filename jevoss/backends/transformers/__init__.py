"""A Hugging Face checkpoint in this process. A *reader* puts a question as rows of tokens, and a *scorer* runs them."""
