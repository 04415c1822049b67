"""The names that columns usually have, by their role. The likeliest come first."""

import re


def spelling(name: str) -> str:
    """`User-ID`, `user_id`, `userId` and RecBole's `user_id:token` are one name."""
    return re.sub(r":(token|float)\w*$|[\W_]", "", name.casefold())


def is_confidential(column: str) -> bool:
    """Whether its name suggests what a shop keeps to itself. Such a column is a property only if the user says so."""
    words = " ".join(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", column).lower()))
    return bool(re.search(r"\b(costs?|cogs|margin|profit|wholesale|supplier|(purchase|buying|min) price)\b", words))


def _ids(nouns: str) -> str:
    return " ".join(f"{noun}id" for noun in nouns.split())


def _names(**by_role: str) -> dict[str, list[str]]:
    return {role: list(dict.fromkeys(names.split())) for role, names in by_role.items()}


_PEOPLE = "user visitor reviewer customer person member client account"
_THINGS = "item movie product content article book anime track song artist video business game recipe news film"
_ITEM_IDS = "itemid movieid productid asin parentasin sku isbn stockcode productcode itemcode iid "
_ITEM_IDS += f"{_ids(_THINGS)} aid showid tconst"

LOG_COLUMNS = _names(
    user=f"{_ids(_PEOPLE)} {_PEOPLE} uid username householdid sessionid session",
    item=f"{_ITEM_IDS} {_THINGS} itemids items products",
    rating="rating ratings overall stars starrating bookrating userrating ratingvalue rate score",
    type="eventtype event behaviortype behaviourtype behavior behaviour interactiontype interaction "
    "feedbacktype actiontype action eventname type",
    timestamp="timestamp eventtime eventtimestamp unixreviewtime unixtimestamp unixtime timestampms ts datetime "
    "createdat ratedat occurredat invoicedate eventdate reviewtime reviewdate orderdate "
    "purchasedate transactiondate transactiontimestamp date time tstamp",
    time_of_day="timeofday time",
    dwell_seconds="dwellseconds",
    weight="",  # A column of this name is as often kilograms or a play count.
    quantity="quantity qty lineitemquantity",
    count="plays playcount listencount listens count weight",
    event_value="eventvalue",
)
CATALOG_COLUMNS = _names(
    item=f"{_ITEM_IDS} id {_THINGS} handle urlhandle",
    title="title movietitle booktitle producttitle primarytitle productname prodname itemname name description",
    categories="categories genres category genre tags categorycode categoryname productcategory productcategoryname "
    "producttype producttypename listedin googleproductcategory categoryid",
    available="available isavailable instock isinstock availability stockstatus",
    stock="stock stockquantity inventory inventoryquantity quantity qty",
    status="status published ispublished active isactive enabled visible",
    withdrawn="deleted isdeleted deletedat discontinued archived",
    expires_at="expiresat expires expiry expirationdate",
    published_at="publishedat publishdate publisheddate publicationdate published releasedate releasedat createdat",
    group_id="groupid itemgroupid parentid parentsku",
    description="description productdescription detaildesc overview summary",
    properties="properties",
    embedding="embedding",
)
