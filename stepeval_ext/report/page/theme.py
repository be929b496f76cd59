"""Renders a template as one self-contained page in stepeval's theme."""

import base64
import gzip
import hashlib
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from stepeval_ext.io.console import format_dollars, pluralize

PAGE_FOLDER = Path(__file__).parent


def render_page(
    template: Path, *, styles: Sequence[Path] = (), scripts: Sequence[Path] = (), **context: object
) -> bytes:
    """Render a page that needs no network. Every value is escaped.

    Args:
        template: It must extend `base.html` and fill the blocks `title` and `body`.
        styles: Style sheets to add after the theme's own.
        scripts: They are joined into one module, which is the only code that the page may run.
        context: The template's variables.
    """
    environment = Environment(
        loader=FileSystemLoader([template.parent, PAGE_FOLDER / "templates"]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "pluralize": pluralize,
        "dollars": format_dollars,
        "packed": packed,
    }
    script = _concatenate(scripts)
    page = environment.get_template(template.name).render(
        context,
        page_style=_concatenate([PAGE_FOLDER / "styles" / "theme.css", *styles]),
        page_script=script,
        page_script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return page.encode(errors="backslashreplace")


def packed(text: str) -> str:
    """Return text as gzip in base64, which is small and cannot close an element of the page."""
    return base64.b64encode(gzip.compress(text.encode(errors="replace"), 6, mtime=0)).decode()


def _concatenate(files: Sequence[Path]) -> Markup:
    return Markup("\n".join(file.read_text(encoding="utf-8") for file in files))
