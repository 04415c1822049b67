"""The items' side of Redis: how rows are stored, and the copy of them that each process keeps."""
