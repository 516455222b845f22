"""Text in and out of a language model. It needs the `text` extra."""
