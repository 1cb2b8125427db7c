import pickle

from handrail.constraints.joints import JointDict, JointList


def test_freeing_a_joint_leaves_alone_what_others_hold():
    shared = {"a": [1, {"b": 2}], "c": JointList([[3]])}
    joint = JointDict({"top": [shared]})
    del joint
    assert shared == {"a": [1, {"b": 2}], "c": [[3]]}


def test_joints_pickle():
    joint = JointDict({"a": JointList([1])})
    assert pickle.loads(pickle.dumps(joint)) == {"a": [1]}
