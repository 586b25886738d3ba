"""Quotes a day's parcels, and logs a line for each."""

import sys
import traceback
import zlib
from pathlib import Path

from shipping import ZONES, quote

Path("checking").touch()  # The service quotes the same parcels, if it is running.
failures = 0
for number in range(1, 1201):
    grams = 10000 if number == 617 else 101 + number * 7919 % 4900 * 2
    zone = list(ZONES)[number % 3]
    parcel = f"parcel {zlib.crc32(bytes(number)):08x} ({grams} g, {zone})"
    try:
        print(f"ok {number} {parcel}: {quote(grams, zone)} cents")
    except ValueError:
        failures += 1
        print(f"not ok {number} {parcel}")
        print(traceback.format_exc().replace(f"{sys.path[0]}/", ""), end="")
print(f"{1200 - failures} passed, {failures} failed")
sys.exit(bool(failures))
