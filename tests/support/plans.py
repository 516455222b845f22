"""Looks at the plans that a session has made."""


def plans_of(session):
    """The plans that the session keeps, the most recently used first."""
    return [kept.loaded.plan for kept in session._engine.open().plans]
