"""A saved policy's folder: its settings, what it learnt, its environment and a user's code."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from recbandit_envs.core.folders import Files, FolderFormat, Stored
from recbandit_envs.core.problem import Problem
from recbandit_envs.core.records import decode_arrays, encode_arrays
from recbandit_envs.world.environment import ENVIRONMENT_FOLDER, Environment
from recbandit_tuning.artifacts.feedback_record import FeedbackRecord
from recbandit_tuning.artifacts.migrations import upgraded
from recbandit_tuning.artifacts.parameter_files import ParameterFile
from recbandit_tuning.artifacts.snapshots import Snapshot, restore
from recbandit_tuning.artifacts.user_code import UserCode
from recbandit_tuning.policies.parameters import parameters_of
from recbandit_tuning.policies.policy import Policy, begin
from recbandit_tuning.registry import make_policy, policy_name

POLICY_FOLDER = FolderFormat(
    "policy.json", "a saved policy", ("environment", "code", "files", "feedback")
)
RECORD = "record.npz"
Origin = Literal["run", "sweep", "feedback"]
"""What last taught a saved policy. What a run or a sweep made can be made again."""


class PolicyParts(NamedTuple):
    environment: Environment
    policy: Policy
    code: UserCode | None
    files: Mapping[str, ParameterFile]
    """What its Path parameters name, by parameter."""
    record: FeedbackRecord


def origin_of(stored: Stored) -> Origin:
    """A policy that was saved without one may have learnt from anything."""
    return stored.record.get("origin", "feedback")


def pack_policy(parts: PolicyParts, problem: Problem, snapshot: Snapshot, origin: Origin) -> Files:
    """The policy gives only its name and parameters, so none of its code runs."""
    environment, policy, code, files, given = parts
    paths = {name: f"{name}/{file.name}" for name, file in files.items()}
    record: dict[str, Any] = {
        "policy": policy_name(policy),
        "parameters": parameters_of(policy) | {name: f"files/{at}" for name, at in paths.items()},
        "files": list(paths),
        "origin": origin,
        "steps": problem.steps,
        "slate": problem.slate,
        "feature_names": environment.feature_names,
        "arm_ids": environment.arm_ids,
    }
    subfolders = {"environment": replace(environment, log=None).to_files()}
    if given.item_list or len(given.keys) or len(given.pairs):
        subfolders["feedback"] = {RECORD: encode_arrays(given._asdict())}
    if files:
        subfolders["files"] = {paths[name]: file.content for name, file in files.items()}
    if code and not code.installed:
        record["code"], subfolders["code"] = list(code.sources), code.sources
    return POLICY_FOLDER.pack(record, snapshot, subfolders)


def read_policy(stored: Stored) -> PolicyParts:
    """The policy is ready to choose and to go on learning. A user's code is run."""
    record, snapshot, environment = stored.record, stored.arrays(), environment_in(stored)
    name, parameters, files, code = record["policy"], dict(record["parameters"]), {}, None
    for key in record.get("files", ()):
        file = stored.part("files") / parameters[key].removeprefix("files/")
        files[key] = ParameterFile(file.name, stored.read(file))
        parameters[key] = files[key].local_copy()  # A later save may replace the folder's.
    if sources := code_in(stored):
        code = UserCode(Path(str(stored.part("code"))), sources, installed=False)
        code.make_importable()
    policy = make_policy(name, parameters)
    begin(policy, Problem.of(environment, record["steps"], record.get("slate", 1)))
    restore(policy, upgraded(snapshot, stored.version, name, parameters))
    given = FeedbackRecord.empty()
    if "feedback" in record.get("parts", ()):
        file = stored.part("feedback") / RECORD
        given = FeedbackRecord(**decode_arrays(stored.read(file), file))
    return PolicyParts(environment, policy, code, files, given)


def code_in(stored: Stored) -> dict[str, bytes]:
    return {path: stored.read(stored.part("code") / path) for path in stored.record.get("code", ())}


def environment_in(stored: Stored) -> Environment:
    folder = stored.part("environment")
    stored.read(folder / ENVIRONMENT_FOLDER.manifest)  # Which in turn vouches for its arrays.
    environment = Environment.load(folder)
    for names in ("arm_ids", "feature_names"):
        if stored.record[names] != getattr(environment, names):
            raise ValueError(f"the policy learnt on other {names} than its environment has")
    return environment
