"""HTML from the templates. Users' text is always escaped."""

import base64
import functools
import re
from typing import Any

import jinja2
from markupsafe import Markup, escape

from analysis.output import words

_CODE = re.compile(r"`(seeds: \{max: \w+\}|roulette \w+)`")


def fill_template(name: str, **context: Any) -> str:
    return _environment().get_template(f"{name}.html.jinja").render(context, words=words)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("analysis.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["data_uri"] = _data_uri
    environment.filters["with_code"] = _with_code
    return environment


def _with_code(sentence: str) -> Markup:
    """Our own advice names a suite's line or a command in backticks."""
    return Markup(_CODE.sub(r"<code>\1</code>", escape(sentence)))


def _data_uri(svg: str) -> str:
    # As an image, a figure can neither run a script nor clash with another's ids.
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
