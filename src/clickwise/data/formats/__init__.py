"""A reader or writer per outside format. Readers only transcribe; `data.clean` joins and repairs."""
