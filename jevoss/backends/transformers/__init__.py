"""A Hugging Face checkpoint in this process. `readers/` put a question as rows of tokens, and `scorers/` run them."""
