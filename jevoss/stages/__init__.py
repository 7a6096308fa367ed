"""The stages that runs are made of. They may read the answers so far, to choose what to ask next."""
