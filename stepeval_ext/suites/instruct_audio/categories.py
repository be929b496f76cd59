"""The value that a row asks for, and the categories that the judge is offered."""

import re
from collections.abc import Sequence
from dataclasses import replace

from stepeval_ext.core.errors import nearest
from stepeval_ext.core.items import Item
from stepeval_ext.io.rows import Row
from stepeval_ext.suites.common.parsing import as_word
from stepeval_ext.suites.instruct_audio.attributes import Attribute

SEVERAL = re.compile(r"[,;/|+，；、]|\bor\b|或")
_LEFT_OUT = ("", "n_a", "na", "nan", "none", "null", "any", "unknown", "unspecified", "无", "不限")
_DECLARE = "list all the categories under dataset_kwargs, in a copy of the task's YAML"
_SURELY_A_SLIP = 0.85
_USUAL_WORDS = 3


def asked_values(attribute: Attribute, rows: Sequence[Row]) -> list[str | None]:
    """Each row's category. One that is the manifest's own has one spelling in all rows."""
    own: dict[str, tuple[str, Row]] = {}
    values = []
    for row in rows:
        given = (row.text(attribute.name) or "").lower()
        value = attribute.category(given)
        if value is None and as_word(given) not in _LEFT_OUT:
            _require_new_category(attribute, row, given)
            value, _ = own.setdefault(as_word(given), (" ".join(given.split()), row))
        values.append(value)
    odd = [each for word, each in own.items() if _stands_out(word)]
    if len(odd) == 1:
        value, row = odd[0]
        raise row.error(
            f"the {attribute.name} '{value}' would stand out among the judge's options, and so "
            f"give the target away. Name it in a word or two of English, or {_DECLARE}."
        )
    return values


def on_offer(attribute: Attribute, items: Sequence[Item]) -> Attribute:
    """All the usual categories, whatever the manifest asks for, and its own sorted among them."""
    asked = {item.details[attribute.name]: "" for item in items if attribute.name in item.details}
    return replace(attribute, categories=dict(sorted({**asked, **attribute.categories}.items())))


def _stands_out(word: str) -> bool:
    return bool(re.search("[^\0-\u024f]", word)) or len(word.split("_")) > _USUAL_WORDS


def _require_new_category(attribute: Attribute, row: Row, given: str) -> None:
    said = f"'{attribute.name}' is '{given}'."
    if SEVERAL.search(given):
        raise row.error(f"{said} Give one value, since the judge picks one.")
    if meant := nearest(given, attribute.categories, _SURELY_A_SLIP):
        raise row.error(f"{said} Did you mean '{meant}'? If not, {_DECLARE}.")
    if attribute.closed:
        raise row.error(f"{said} Choose from: {', '.join(attribute.categories)}; or {_DECLARE}.")
