import ast
from collections import defaultdict

from tests.support.benchmark import REPOSITORY


def test_no_two_public_classes_share_a_name():
    files = defaultdict(list)
    for file in (REPOSITORY / "stepeval_ext").rglob("*.py"):
        for node in ast.parse(file.read_bytes()).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                files[node.name].append(str(file.relative_to(REPOSITORY)))
    assert files
    assert {name: places for name, places in files.items() if len(places) > 1} == {}
