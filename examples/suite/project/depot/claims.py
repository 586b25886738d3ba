"""Paying a customer back for a parcel that was lost or damaged."""

from shipping import quote


def compensation(grams, zone, declared_cents):
    """The money that goes back: the postage, and the declared value up to a ceiling."""
    return quote(grams, zone) + min(declared_cents, 5000)
