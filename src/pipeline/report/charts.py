"""Matplotlib figures for the pages."""

import base64
import io

from matplotlib import rcParams
from matplotlib.figure import Figure

rcParams.update({"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False})


def new_figure(width: float, height: float) -> Figure:
    return Figure((width, height), dpi=100, layout="constrained")


def embedded(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
