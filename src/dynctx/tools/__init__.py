"""The model's tools, with the words that it reads. To add one, declare it in a file and list it in `registry.py`."""
