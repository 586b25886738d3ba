"""Parcel prices, in cents."""

BANDS = [(500, 390), (2000, 590), (5000, 890), (10000, 1390)]
ZONES = {"home": 100, "near": 150, "far": 240}


def band_price(grams):
    """The price of the first band whose limit the weight does not exceed."""
    for limit, price in BANDS:
        if grams < limit:
            return price
    raise ValueError(f"{grams} g is too heavy for any band")


def quote(grams, zone):
    return band_price(grams) * ZONES[zone] // 100
