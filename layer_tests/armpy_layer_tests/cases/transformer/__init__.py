"""Cases of the layers that transformers are made of."""
