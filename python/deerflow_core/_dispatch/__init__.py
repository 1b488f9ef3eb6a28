"""The parts of `Dispatcher`."""
