"""Messages, as tests write them."""


def click(user, item, **fields):
    return {"user_id": user, "item_id": item, "type": "click"} | fields


def rating(user, item, value, **fields):
    return {"user_id": user, "item_id": item, "rating": value} | fields


def sign_in(user, visitor, **fields):
    return click(user, "login", type="impression", anonymous_id=visitor, **fields)


def put_item(item, **fields):
    return {"command": "put_item", "item": {"item_id": item} | fields}


def put_user(user, **attributes):
    return {"command": "put_user", "user": {"user_id": user, "attributes": attributes}}


def erase(user):
    return {"command": "delete_user", "id": user}
