"""The cases of box suppression and region pooling."""
