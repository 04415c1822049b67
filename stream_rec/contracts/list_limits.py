"""The limits on what a request or a scenario may ask of a list."""

CONDITION_CHARACTERS = 4_096
CONDITION_OPERATORS = 100
"""A list of plain values after IN counts as one."""
CONDITION_NESTING = 16
PARAMS = 64
PARAM_MEMBERS = 1_000
BOOSTS = 16
BOOST_FACTOR = 1e6
PINS = 100
CAPS = 8
PAGE_LISTS = 20
SCENARIOS = 1_000
