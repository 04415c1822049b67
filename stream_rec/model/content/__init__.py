"""What the catalogue says of items, as terms that the reranker compares."""
