"""Real data sets for the benchmarks, built once and cached outside the repository.

    python -m benchmarks.datasets [NAME ...]

The cache is `$KLADOS_DATA`, or `~/.cache/klados`. Glosses and fashion are read from Debian's
`wordnet-base` and `dataset-fashion-mnist`; models come from Hugging Face.
"""

import gzip
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

CACHE = Path(os.environ.get("KLADOS_DATA", Path.home() / ".cache" / "klados"))
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


@contextmanager
def debian_files(package, folder):
    """The `folder` of a Debian package: the installed one, or an unpacked download."""
    if Path("/", folder).is_dir():
        yield Path("/", folder)
        return
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["apt-get", "download", package], cwd=scratch, check=True)
        subprocess.run(["dpkg", "-x", *Path(scratch).glob("*.deb"), scratch], check=True)
        yield Path(scratch, folder)


def gloss_texts():
    """WordNet's 117,659 definitions, in its own order, which is by topic."""
    with debian_files("wordnet-base", "usr/share/wordnet") as folder:
        files = [folder / f"data.{part}" for part in ("noun", "verb", "adj", "adv")]
        lines = [line for file in files for line in file.read_text().splitlines()]
    return [line.split("|", 1)[1].strip() for line in lines if not line.startswith(" ")]


def encode(texts):
    """Batches of positions in `texts`, with the encoder's token states and their mask."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(ENCODER)
    # bfloat16 is three times as fast on a CPU that has it, and far slower on one that has not.
    dtype = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    model = AutoModel.from_pretrained(ENCODER, dtype=dtype).eval()
    by_length = np.argsort([len(ids) for ids in tokenizer(texts)["input_ids"]], kind="stable")
    for batch in np.array_split(by_length, len(texts) // 128):
        tokens = tokenizer([texts[i] for i in batch], padding=True, return_tensors="pt")
        with torch.inference_mode():
            states = model(**tokens).last_hidden_state.float().numpy()
        yield batch, states, tokens["attention_mask"].numpy().astype(bool)


def glosses():
    """117,659 x 384: unit-length sentence embeddings of the definitions."""
    texts = gloss_texts()
    vectors = np.empty((len(texts), 384), np.float32)
    for batch, states, mask in encode(texts):
        vectors[batch] = (states * mask[..., None]).sum(1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def contexts():
    """About 90,000 x 384: the encoder's state at each token of every 25th definition."""
    return np.concatenate([states[mask] for _, states, mask in encode(gloss_texts()[::25])])


def fashion():
    """70,000 x 784: Zalando's Fashion-MNIST images, over 255."""
    with debian_files("dataset-fashion-mnist", "usr/share/datasets/fashion-mnist") as folder:
        files = [folder / f"{part}-images-idx3-ubyte.gz" for part in ("train", "t10k")]
        images = [np.frombuffer(gzip.decompress(f.read_bytes()), "u1", offset=16) for f in files]
    return np.concatenate(images).reshape(-1, 784) / np.float32(255)


def fashion_labels():
    """The ten kinds of garment, for each row of `fashion`."""
    with debian_files("dataset-fashion-mnist", "usr/share/datasets/fashion-mnist") as folder:
        files = [folder / f"{part}-labels-idx1-ubyte.gz" for part in ("train", "t10k")]
        labels = [np.frombuffer(gzip.decompress(f.read_bytes()), "u1", offset=8) for f in files]
    return np.concatenate(labels)


def reduced():
    """70,000 x 50: `fashion` after scikit-learn's PCA."""
    from sklearn.decomposition import PCA

    return PCA(50, random_state=0).fit_transform(load("fashion"))


def tokens():
    """50,257 x 768: GPT-2's token vectors."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download("openai-community/gpt2", "model.safetensors"), "np") as weights:
        return weights.get_tensor("wte.weight")


def patches():
    """133,140 x 192: every other 8 x 8 patch of the two photographs that scikit-learn ships."""
    from sklearn.datasets import load_sample_images

    windows = [
        np.lib.stride_tricks.sliding_window_view(image, (8, 8, 3))[::2, ::2].reshape(-1, 192)
        for image in load_sample_images().images
    ]
    return np.concatenate(windows) / np.float32(255)


def squares():
    """540,176 x 48: every 4 x 4 patch of those photographs, shuffled."""
    from sklearn.datasets import load_sample_images

    windows = [
        np.lib.stride_tricks.sliding_window_view(image, (4, 4, 3)).reshape(-1, 48)
        for image in load_sample_images().images
    ]
    return np.random.default_rng(0).permutation(np.concatenate(windows)) / np.float32(255)


def pixels():
    """273,280 x 3: the colours of one photograph."""
    from sklearn.datasets import load_sample_image

    return load_sample_image("china.jpg").reshape(-1, 3) / np.float32(255)


BUILDERS = {
    build.__name__: build
    for build in (
        *(fashion, fashion_labels, reduced, glosses),
        *(tokens, contexts, patches, squares, pixels),
    )
}


def load(name):
    """The named set, built on first use. The matrices are float32."""
    path = CACHE / f"{name}.npy"
    if not path.exists():
        print(f"building {path}", file=sys.stderr)
        CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part.npy")
        np.save(unfinished, BUILDERS[name]())
        unfinished.replace(path)
    return np.load(path)


if __name__ == "__main__":
    for name in sys.argv[1:] or BUILDERS:
        print(name, load(name).shape)
