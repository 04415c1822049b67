"""Messages in other people's shapes: a format reads their bytes, and a mapping makes events and items of them."""
