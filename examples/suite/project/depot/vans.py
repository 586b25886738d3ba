"""Loading parcels for delivery."""

PAYLOAD_GRAMS = 900_000


def load(weights):
    """Heaviest first, each into the first vehicle that still has room for it."""
    vans = []
    for grams in sorted(weights, reverse=True):
        van = next((van for van in vans if sum(van) + grams <= PAYLOAD_GRAMS), None)
        if van is None:
            vans.append(van := [])
        van.append(grams)
    return vans
