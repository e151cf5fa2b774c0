"""Which items may be recommended now: those that are open, available and not excluded."""

import logging
from typing import Any

import numpy as np

from recbandit.serving.audience import as_ids
from recbandit_envs.core.arrays import Mask
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.location import Where
from recbandit_envs.world.environment import Environment

log = logging.getLogger("recbandit")


def in_stock(environment: Environment, available: Any, exclude: Any, text: dict[str, Any]) -> Mask:
    """`available` is a list of ids, a DataFrame or a file, and `exclude` one id or a list."""
    is_open = environment.open_arms[-1]
    if exclude is not None:
        is_open = is_open & ~_listed(environment, as_ids(exclude), "exclude")
    if available is not None:
        ids = _read(environment, available, text) if is_table(available) else as_ids(available)
        if ids and not any(item in environment.arm_rows for item in ids):
            raise InputError(
                f"none of the available items, such as {ids[0]!r:.60}, is among the policy's, "
                f"whose ids look like {environment.arm_ids[0]!r:.60}"
            )
        is_open = is_open & _listed(environment, ids, None)
    return is_open


def is_table(given: Any) -> bool:
    return isinstance(given, Where) or hasattr(given, "columns")


def _listed(environment: Environment, ids: list[str], option: str | None) -> Mask:
    """An unknown item may be newer than the policy. `option` names it in a warning, if any."""
    arms = [environment.arm_rows.get(item, -1) for item in ids]
    if option and -1 in arms:
        others = environment.catalogue.positions if environment.catalogue else ()
        if unknown := {i for i in ids if i not in environment.arm_rows and i not in others}:
            message = "%s has %d unknown items, such as %r; ids look like %r"
            log.warning(message, option, len(unknown), min(unknown), environment.arm_ids[0])
    is_listed = np.zeros(len(environment.arm_ids) + 1, bool)
    is_listed[arms] = True
    return is_listed[:-1]


def _read(environment: Environment, given: Any, text: dict[str, Any]) -> list[str]:
    from recbandit.serving.new_users import as_table  # The readers take a while to import.
    from recbandit_envs.datasets.item_lists import read_ids
    from recbandit_envs.files.layout import Dialect

    return read_ids(as_table(given), environment, Dialect.parse(text, "recommend").with_columns())
