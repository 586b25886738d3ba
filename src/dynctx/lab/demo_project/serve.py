"""Stands in for a development server: it logs a burst of requests whenever the check runs."""

import time
from pathlib import Path

print("shipping service ready")
while True:
    if Path("checking").exists():
        Path("checking").unlink()
        for number in range(40):
            print(f'127.0.0.1 "GET /quote?grams={101 + number * 238}&zone=near HTTP/1.1" 200 {40 + number % 7}')
    time.sleep(0.005)
