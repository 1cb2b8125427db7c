"""Dicts and lists that are joints (see `engine.joints`), so that deep data is safe to drop."""

from typing import Any

from handrail.engine.joints import keep, release

JOINT_SPACING = 100


def _release(joint: dict[Any, Any] | list[Any]) -> None:
    keep(joint.copy())
    joint.clear()
    release()


class JointDict(dict[Any, Any]):
    __del__ = _release


class JointList(list[Any]):
    __del__ = _release
