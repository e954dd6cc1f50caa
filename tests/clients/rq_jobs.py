"""The job that RQ's worker imports."""


def square(number: int) -> int:
    return number * number
