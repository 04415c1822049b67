"""What goes in and comes out: events and their meaning, requests, answers and limits. No numerical library."""
