"""A simulated bench and a stand-in model, for the demo and the tests."""
