"""What a consumer does between batches: dropping what has expired."""
