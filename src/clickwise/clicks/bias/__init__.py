"""The examination curve: how often each position is looked at, and whether a log can tell."""
