"""Relevance, freshness, query, click-history and personal features."""
