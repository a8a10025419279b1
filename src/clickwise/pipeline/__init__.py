"""Whole jobs: learning, the studies, the model file and the Reranker."""
