"""What was shown and clicked: the tables, their splits, and a reader or writer per outside format."""
