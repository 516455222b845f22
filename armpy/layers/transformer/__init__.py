"""The layers of language models: attention, rotary embedding and the key-value cache."""
