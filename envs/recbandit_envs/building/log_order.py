"""Putting a log's rows in the order in which they were shown, slate by slate, and in place."""

from typing import NamedTuple

import numpy as np

from recbandit_envs.building.log_keys import first_rows
from recbandit_envs.core.arrays import Array, Floats, Ints, Mask
from recbandit_envs.core.errors import InputError
from recbandit_envs.core.real_log import LoggedRows


def opens_slate(users: Ints, positions: Ints) -> Mask:
    """By row, whether a slate starts there: it has another user, or no later a position."""
    opens = np.ones(len(users), bool)
    opens[1:] = (positions[1:] <= positions[:-1]) | (users[1:] != users[:-1])
    return opens


class Timed(NamedTuple):
    rows: LoggedRows
    times: Floats | None
    requests: Array | None
    """By row, a hash of its request."""

    def in_order(self, arms: int) -> "Timed":
        """Rows that repeat a request's item go. Positions come to count from 0."""
        log, positions = self, self.rows.positions
        positions -= min(1, positions.min())
        if positions.max() >= arms:
            raise InputError(
                f"the log has {positions.max() + 1:,} positions but only {arms:,} items; a "
                "position is an item's place in a slate, so set position_column to that or to none"
            )
        if log.requests is not None and not np.diff(np.sort(log.rows.keys[:, 0])).all():
            log = log._taking(first_rows(log.rows.keys[:, 0], log.rows.rewards))
        if log.times is not None and (log.times[1:] < log.times[:-1]).any():
            log = log._taking(np.argsort(log.times, kind="stable"))
        if log.requests is not None and positions.any():
            log = log._by_request(log.requests)
        (users, opens_step, positions, *_), requests = log.rows, log.requests
        opens_step[1:] = opens_slate(users, positions)[1:]
        if requests is not None:
            opens_step[1:] |= requests[1:] != requests[:-1]
        return log

    def _by_request(self, requests: Array) -> "Timed":
        """A request's rows join its first, by position, if they share its time."""
        order = np.argsort(requests, kind="stable")
        is_first = np.append(True, np.diff(requests[order]) != 0)
        if self.times is not None:
            is_first[1:] |= np.diff(self.times[order]) != 0
        firsts = np.empty(len(order), np.int32)
        firsts[order] = order[is_first][is_first.cumsum(dtype=np.int32) - 1]
        order = np.lexsort([self.rows.positions, firsts])
        return self._taking(order) if (order[1:] < order[:-1]).any() else self

    def _taking(self, order: Ints) -> "Timed":
        """These rows are moved to the front, a column at a time."""
        for array in (*self.rows, *(each for each in self[1:] if each is not None)):
            for column in np.atleast_2d(np.transpose(array)):
                column[: len(order)] = np.ascontiguousarray(column)[order]
        kept = slice(len(order))
        times, requests = (
            None if each is None else each[kept] for each in (self.times, self.requests)
        )
        return Timed(LoggedRows._make(column[kept] for column in self.rows), times, requests)
