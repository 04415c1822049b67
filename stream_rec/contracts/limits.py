"""The limits on input. Anything past one is refused."""

MESSAGE_BYTES = 64 * 1024
SOURCE_MESSAGE_BYTES = 1024 * 1024
BODY_BYTES = 4 * 1024 * 1024
BATCH_LENGTH = 10_000
ID_CHARACTERS = 256
TITLE_CHARACTERS = 1_000
DESCRIPTION_CHARACTERS = 10_000
EMBEDDING_LENGTH = 4_096
TAG_COUNT = 64
"""The most categories or properties of an item, or attributes of a user."""
LIST_LENGTH = 1_000
WEIGHT = 100.0
RATING = 1e6
FUTURE_SECONDS = 300.0
"""How far a producer's clock may run ahead before we use the arrival time instead."""
BODY_BYTES_AT_ONCE = 64 * 1024 * 1024
"""All the request bodies that one service holds at a time."""
BODY_BRACKETS = 200_000
"""How many `[` and `{` a body may hold. Each costs far more memory and time than its one byte."""
BODY_SECONDS = 30.0
HEAD_BYTES = 64 * 1024
"""A request's address and headers together."""
HEAD_SECONDS = 10.0
"""How long a connection may take to send a request's head, from its opening or its last answer."""
CONNECTIONS = 4_096
PAGED_ITEMS = 1_000
"""How many items a cursor remembers, and so how far a list can be paged."""
LINE_CHARACTERS = 16 * 1024 * 1024
"""The longest line of a log or catalogue."""
