"""`fit`: training a model afresh from a log and from what is stored, and putting it in the live one's place."""
