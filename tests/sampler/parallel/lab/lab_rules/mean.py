"""Only a setting names this module, as with `network`, and its package has no __init__.py."""

import os


def of(values):
    return values.mean()


def exit(values):
    os._exit(7)


def divide(values):
    return 1 / 0
