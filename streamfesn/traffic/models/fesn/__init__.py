"""The default forecaster: a fuzzy echo state network with readouts that the fleet shares."""
