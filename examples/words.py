"""Cluster a language model's token vectors, and print the words nearest each centre."""

from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open

import klados

MODEL = "sentence-transformers/all-MiniLM-L6-v2"

tokens = Path(hf_hub_download(MODEL, "vocab.txt")).read_text("utf-8").split("\n")[:-1]
with safe_open(hf_hub_download(MODEL, "model.safetensors"), "np") as weights:
    vectors = weights.get_tensor("embeddings.word_embeddings.weight")
kept = [i for i, token in enumerate(tokens) if token.isascii() and token.isalpha()]
words, X = np.array(tokens)[kept], klados.move(vectors[kept], "auto")

model = klados.KMeans(64, metric="cosine", random_state=0).fit(X)

labels, distances = klados.move(model.labels_, "numpy"), klados.move(model.transform(X), "numpy")
for cluster, size in enumerate(np.bincount(labels)):
    print(f"{size:5} words:", *words[distances[:, cluster].argsort()[:8]])
