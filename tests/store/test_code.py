"""Code counts by its meaning."""

import pytest

from hzlib.store.code import _parsed

SOURCE = b'def f(a):\n    """Doc."""\n    from hzlib.x import y\n    return y(a, "b")\n'


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        (b"Doc.", b"Other words.", True),
        (b"    return", b"\n    # why\n    return", True),
        (b'y(a, "b")', b"y(\n        a,\n        'b',\n    )", True),
        (b'"b"', b'"c"', False),
        (b"    return", b"    a = -a\n    return", False),
    ],
)
def test_only_a_change_of_meaning_changes_the_digest(old, new, same):
    assert (_parsed(SOURCE.replace(old, new)) == _parsed(SOURCE)) == same


def test_an_import_inside_a_function_is_followed():
    assert _parsed(SOURCE)[1:] == ["hzlib.x", "hzlib.x.y"]
