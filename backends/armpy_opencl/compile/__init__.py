"""From templates to built programs, and their cache."""
