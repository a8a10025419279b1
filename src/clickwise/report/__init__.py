"""Findings to HTML. Nothing here computes a finding."""
