"""The cases of recurrent layers."""
