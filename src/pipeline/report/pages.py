"""Self-contained HTML pages. Templates escape everything, so a class name is only ever text."""

import base64
import io
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import rcParams
from matplotlib.figure import Figure

rcParams.update({"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False})


def new_figure(width: float, height: float) -> Figure:
    return Figure((width, height), dpi=100, layout="constrained")


def embedded(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def render(template: str, **values: Any) -> str:
    pages = Environment(loader=PackageLoader("pipeline.report", "."), autoescape=True, undefined=StrictUndefined)
    pages.filters["score"] = lambda value: "n/a" if value is None else f"{value:.3f}"
    return pages.get_template(template).render(**values)
