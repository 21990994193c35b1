"""Speed, accuracy and calibration beside the peers. Run one with `python -m benchmarks.<name>`."""
