"""What is learned for lists, and the first stage's score from it. ../reranking then orders the best by that score."""
