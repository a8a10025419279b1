"""Spark as another way to map over partitions."""
