"""The items' side of Redis: rows and the catalogue, and the copy of them that each process keeps."""
