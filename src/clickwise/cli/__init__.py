"""The command line: parse, call the library, print."""

from clickwise.cli.app import main

__all__ = ["main"]
