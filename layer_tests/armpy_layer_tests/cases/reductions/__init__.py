"""The cases of reductions, softmax and the normalisations."""
