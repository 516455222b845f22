"""Questions about a model: what it holds, whether it is right, and where its time goes."""
