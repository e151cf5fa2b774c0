"""A saved policy's folder: its settings, what it learnt, its environment and a user's code."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from recbandit_envs.core.location import Location
from recbandit_envs.core.problem import Problem
from recbandit_envs.core.records import FolderFormat
from recbandit_envs.world.environment import Environment
from recbandit_tuning.artifacts.migrations import upgraded
from recbandit_tuning.artifacts.parameter_files import ParameterFile, located
from recbandit_tuning.artifacts.snapshots import Snapshot, restore
from recbandit_tuning.artifacts.user_code import UserCode
from recbandit_tuning.policies.parameters import parameters_of
from recbandit_tuning.policies.policy import Policy, begin
from recbandit_tuning.registry import make_policy, policy_name

POLICY_FOLDER = FolderFormat("policy.json", "a saved policy")


def write_policy(
    folder: Location,
    environment: Environment,
    policy: Policy,
    problem: Problem,
    snapshot: Snapshot,
    code: UserCode | None,
    files: Mapping[str, ParameterFile],
) -> None:
    """`policy` gives only its name and parameters, so none of its code runs."""
    paths = {name: f"files/{name}/{file.name}" for name, file in files.items()}
    record: dict[str, Any] = {
        "policy": policy_name(policy),
        "parameters": parameters_of(policy) | paths,
        "files": list(paths),
        "steps": problem.steps,
        "slate": problem.slate,
        "feature_names": environment.feature_names,
        "arm_ids": environment.arm_ids,
    }
    POLICY_FOLDER.claim(folder)
    environment.save(folder / "environment")
    for name, file in files.items():
        (folder / paths[name]).write(file.content)
    if code and not code.installed:
        record["code"] = list(code.sources)
        code.write(folder / "code")
    POLICY_FOLDER.write(folder, record, snapshot)


def read_policy(folder: Location) -> tuple[Environment, Policy, UserCode | None]:
    """The policy is ready to choose and to go on learning. A user's code is run."""
    record, snapshot, version = POLICY_FOLDER.read(folder)
    code = None
    if "code" in record:
        sources = {name: (folder / "code" / name).read() for name in record["code"]}
        code = UserCode(Path(str(folder / "code")), sources, installed=False)
        code.make_importable()
    name, parameters = record["policy"], record["parameters"]
    parameters |= {key: located(parameters[key], folder) for key in record.get("files", ())}
    policy, environment = make_policy(name, parameters), Environment.load(folder / "environment")
    begin(policy, Problem.of(environment, record["steps"], record.get("slate", 1)))
    restore(policy, upgraded(snapshot, version, name, parameters))
    return environment, policy, code
