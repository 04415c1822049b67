"""The groups of settings. stream_rec/settings.py joins them, and reads them from flags, variables and files."""
