"""The compiled loops: arrays in, arrays out, and no GIL."""
