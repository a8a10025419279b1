"""Readers of what a person has read and written: files, mail, browser history and bookmarks."""
