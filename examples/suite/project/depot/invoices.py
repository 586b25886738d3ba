"""A customer's monthly bill."""

from shipping import quote


def invoice_total(parcels):
    """In cents, with a tenth off from the hundredth parcel on."""
    prices = [quote(grams, zone) for grams, zone in parcels]
    return sum(prices[:99]) + sum(prices[99:]) * 9 // 10
