"""Drawing charts and faces as data URIs."""

import base64
import contextlib
import dataclasses
import io
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from PIL import Image

from ordcon_jax.formatting import printable

_STYLE: Any = {
    "text.parse_math": False,  # a name may hold dollar signs
    "svg.fonttype": "none",  # the browser has more glyphs than matplotlib
    "svg.hashsalt": "ordcon",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
}
_LONGEST_LABEL = 48


@dataclasses.dataclass
class Chart:
    """Draw on `axes` inside `drawing`; `uri` is set when that ends."""

    axes: Axes
    uri: str = ""
    _legend: list[tuple[Any, str]] = dataclasses.field(default_factory=list)

    def line(self, x: Sequence[Any], y: Sequence[Any], label: str = "", **style: Any) -> None:
        """None leaves a gap."""
        self.name(self.axes.plot(x, np.array(y, float), markersize=4, **style)[0], label)

    def name(self, artist: Any, label: str) -> None:
        if len(label) > _LONGEST_LABEL:
            label = "…" + label[-_LONGEST_LABEL:]
        if label:
            self._legend.append((artist, printable(label)))

    def in_percent(self) -> None:
        self.axes.yaxis.set_major_formatter(PercentFormatter(1))


@contextlib.contextmanager
def drawing(height: float = 3.2, width: float = 5, **settings: Any) -> Iterator[Chart]:
    """`settings` are those of `Axes.set`, such as the labels."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(width, height), layout="constrained")
        chart = Chart(figure.subplots())
        yield chart
        chart.axes.set(**settings)
        if legend := chart._legend:
            columns = 2 if max(len(label) for _, label in legend) < 32 else 1
            figure.legend(*zip(*legend, strict=True), loc="outside lower center", ncols=columns)
            figure.set_figheight(height + 0.18 * -(-len(legend) // columns))
        content = io.BytesIO()
        figure.savefig(content, format="svg", dpi=160, metadata={"Date": None, "Creator": None})
        chart.uri = _data_uri("image/svg+xml", content.getvalue())


def face_uri(crop: np.ndarray) -> str:
    content = io.BytesIO()
    Image.fromarray(np.asarray(crop)).save(content, "JPEG", quality=85)
    return _data_uri("image/jpeg", content.getvalue())


def _data_uri(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
