"""From message bytes to columns of events. A new format of messages goes here."""
