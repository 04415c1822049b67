"""Work on a whole model: backup, restore, export and installing a fitted one."""
