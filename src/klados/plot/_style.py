"""What the plots share."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import to_rgba_array

from klados._backend.place import Array, to_host
from klados._data.arrays import as_array

# Okabe and Ito's colours, then some of Paul Tol's: both are made for colour-blind readers.
PALETTE = to_rgba_array(
    "#0072B2 #E69F00 #009E73 #CC79A7 #56B4E9 #D55E00 #332288 #999933 #882255 #777777".split()  # noqa: SIM905
)[:, :3]
BLUE, ORANGE = PALETTE[0], PALETTE[5]
LONGEST_LABEL = 32


def colours(k: int) -> Array:
    """A colour for each cluster. Beyond ten they repeat, so clusters are also numbered."""
    return PALETTE[np.arange(k) % len(PALETTE)]


def axes(ax: Any, size: tuple[float, float] = (6.4, 4.4)) -> Any:
    if ax is None:
        ax = plt.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def host(values: Any) -> Array:
    return to_host(as_array(values))


def literal(text: Any) -> str:
    """The user's text, shortened, and with no dollar sign left to start a formula."""
    text = " ".join(str(text).split())
    text = text if len(text) <= LONGEST_LABEL else f"{text[: LONGEST_LABEL - 1]}…"
    return text.replace("$", r"\$")


def cluster_codes(labels: Any) -> tuple[Array, Array]:
    """The different labels, and each row's position among them."""
    is_array = hasattr(labels, "device") and not isinstance(labels, np.ndarray)
    return np.unique(host(labels) if is_array else np.asarray(labels), return_inverse=True)
