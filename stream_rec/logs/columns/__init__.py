"""Finding what each column of a file is, and checking and converting its values."""
