"""The model's data: the rows of users and items, histories, and how consumers' changes are merged."""
