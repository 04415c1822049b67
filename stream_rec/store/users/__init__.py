"""The users' side of Redis: rows, histories and sign-ins."""
