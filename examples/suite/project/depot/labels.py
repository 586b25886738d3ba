"""The text on a parcel."""

from urllib.parse import quote


def label(customer, parcel_id):
    """The customer's name, and where the parcel can be tracked."""
    return f"{customer}\nhttps://example.com/track/{quote(parcel_id)}"
