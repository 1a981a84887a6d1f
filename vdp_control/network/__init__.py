"""The model file: write, read, translate, hash and export as C."""
