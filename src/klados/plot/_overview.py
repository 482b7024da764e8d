"""One figure for a whole segmentation."""

from io import BytesIO
from typing import Any

import matplotlib.pyplot as plt

from klados._segment.result import Segmentation
from klados.plot._charts import profiles
from klados.plot._scatter import scatter


def overview(segmentation: Segmentation) -> Any:
    """A figure with a map of the segments and, for a table, their profiles."""
    panels = 1 if segmentation.encoder is None else 2
    figure, (axes,) = plt.subplots(
        1, panels, figsize=(4 + 4 * panels, 5.6), layout="constrained", squeeze=False
    )
    points, labels = segmentation._map
    title, shown = segmentation._title(), points.shape[0]
    sampled = f" ({shown:,} shown)" if shown < segmentation._anomaly.shape[0] else ""
    scatter(points, labels, ax=axes[0]).set(
        title=title + sampled, xlabel="", ylabel="", xticks=[], yticks=[]
    )
    if panels == 2:
        profiles(segmentation, axes[1])
    return figure


def as_png(figure: Any) -> bytes:
    """The figure as a PNG file's bytes. The figure is closed."""
    with BytesIO() as file:
        figure.savefig(file, format="png", dpi=100)
        plt.close(figure)
        return file.getvalue()
