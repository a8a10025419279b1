"""Text analysis, BM25 and language-model scores, and the embedded index."""
