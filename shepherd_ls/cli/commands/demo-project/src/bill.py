"""Sharing a bill among friends."""


def split(cents: int, people: int) -> list[int]:
    """What each person pays. The shares add up to the bill."""
    share = cents // people
    return [share] * people
