"""Containers that free what is below them level by level.

Python 3.13 frees nested containers by recursing up to 10,000 deep, which overruns a small stack. Deep data
that has a joint every so many levels is safe to drop, whoever holds it last.
"""

from typing import Any

JOINT_SPACING = 500


def _release(joint: dict[Any, Any] | list[Any]) -> None:
    """Take hold of each level before letting go of the one above it, down to the next joints."""
    level = [joint.copy()]
    joint.clear()
    while level:
        members = (member for each in level for member in (each.values() if isinstance(each, dict) else each))
        level = [member for member in members if type(member) in (dict, list)]


class JointDict(dict[Any, Any]):
    __del__ = _release


class JointList(list[Any]):
    __del__ = _release
