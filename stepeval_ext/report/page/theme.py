"""A template as one whole page in stepeval's theme, which asks for nothing from a network."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from stepeval_ext.io.console import floor_percent, format_dollars, pluralize

HERE = Path(__file__).parent


def render(
    template: Path, *, styles: Sequence[Path] = (), scripts: Sequence[Path] = (), **context: object
) -> bytes:
    """The template extends `base.html`, and fills its blocks `title` and `body`.

    Every value is escaped. The scripts are joined into one module, the only code that may run.
    """
    environment = Environment(
        loader=FileSystemLoader([template.parent, HERE / "templates"]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": pluralize,
        "dollars": format_dollars,
        "floored": floor_percent,
    }
    script = _joined(scripts)
    page = environment.get_template(template.name).render(
        context,
        page_style=_joined([HERE / "styles" / "theme.css", *styles]),
        page_script=script,
        page_script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return page.encode(errors="backslashreplace")


def _joined(files: Sequence[Path]) -> Markup:
    return Markup("\n".join(file.read_text(encoding="utf-8") for file in files))
