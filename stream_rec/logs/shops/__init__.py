"""Shop systems' product exports, one module each. Each turns its export into a plain catalogue."""
