"""Embeds sentences with all-MiniLM-L6-v2, and finds the one closest to a question."""

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer

import armpy

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
question = "What should I feed my kitten?"
sentences = [
    "The train to Oslo leaves at noon.",
    "Young cats need food rich in protein.",
    "Interest rates rose again in May.",
]

tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
tokenizer.padding = Padding()  # to the longest sentence
encoded = tokenizer.compile().encode_batch([question, *sentences])
mask = np.array([each.attention_mask for each in encoded])
inputs = {
    "input_ids": [each.ids for each in encoded],
    "token_type_ids": [each.type_ids for each in encoded],
    "attention_mask": mask,
}
with armpy.load(hf_hub_download(REPOSITORY, "onnx/model.onnx")) as session:
    tokens = session.run(inputs)["last_hidden_state"]

embeddings = (tokens * mask[..., None]).sum(axis=1)  # padding does not count
embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
similarities = embeddings[1:] @ embeddings[0]
for index in np.argsort(-similarities):
    print(f"{similarities[index]:5.2f}  {sentences[index]}")
