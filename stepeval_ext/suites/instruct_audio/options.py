"""What a task's YAML may say under `dataset_kwargs`."""

from dataclasses import dataclass, replace

from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.core.tasks import TaskContext
from stepeval_ext.suites.common.parsing import as_word
from stepeval_ext.suites.instruct_audio.attributes import ATTRIBUTES, Attribute

_KEYS = ("subset", "categories")


@dataclass(frozen=True)
class Options:
    subset: str
    attributes: tuple[Attribute, ...]


def read_options(context: TaskContext) -> Options:
    def refused(problem: str) -> InputError:
        return InputError(f"{context.yaml_path or context.name}, dataset_kwargs: {problem}")

    for key in context.options.keys() - set(_KEYS):
        raise refused(f"unknown key '{key}'. {suggest(str(key), _KEYS)}")
    subset, lists = str(context.options.get("subset")), context.options.get("categories") or {}
    if subset not in ATTRIBUTES:
        raise refused(f"'subset' is '{subset}'. {suggest(subset, ATTRIBUTES)}")
    if not isinstance(lists, dict):
        raise refused("'categories' must give lists by attribute, as in {age: [young, old]}.")
    attributes = {attribute.name: attribute for attribute in ATTRIBUTES[subset]}
    for name, values in lists.items():
        if name not in attributes:
            raise refused(f"'{name}' is no attribute. {suggest(str(name), attributes)}")
        words = isinstance(values, list) and all(isinstance(v, str) and as_word(v) for v in values)
        if not words or len(set(map(as_word, values))) < 2:
            raise refused(
                f"the categories of {name} must be a list of two or more, such as [calm, 'no'], "
                "so that the judge has a choice."
            )
        attributes[name] = _with_categories(attributes[name], values)
    return Options(subset, tuple(attributes.values()))


def _with_categories(attribute: Attribute, values: list[str]) -> Attribute:
    """A category keeps our spellings of it, unless the list draws a finer line than ours."""
    own = {as_word(value): value.strip().lower() for value in values}
    ours = {value: attribute.category(value) for value in own.values()}
    categories = {
        value: f"{as_word(known)} {attribute.categories[known]}"
        if known and [*ours.values()].count(known) == 1
        else ""
        for value, known in ours.items()
    }
    return replace(attribute, categories=categories, closed=True)
